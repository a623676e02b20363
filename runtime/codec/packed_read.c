/* JSON text to the packed form in one pass, with no tree in between. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "deployer/packed.h"

#define DEEPEST_KEPT (JSON_DEEPEST - 50) /* what is kept can still be put inside something else */
#define REPLACEMENT 0xFFFD

struct reader {
    const char *at, *end;
    struct buffer *out;
    struct buffer spelt; /* the last string with escapes, or the last number */
};

static bool read_value(struct reader *reader, int depth, const char *omit);

/* The next byte that is no white space, or NUL at the end. */
static char peek(struct reader *reader)
{
    for (; reader->at < reader->end; reader->at++)
        if (*reader->at != ' ' && *reader->at != '\n' && *reader->at != '\r' && *reader->at != '\t')
            return *reader->at;
    return '\0';
}

static bool accept(struct reader *reader, char wanted)
{
    bool found = peek(reader) == wanted;

    reader->at += found;
    return found;
}

static bool accept_word(struct reader *reader, const char *word)
{
    size_t size = strlen(word);
    bool found = (size_t)(reader->end - reader->at) >= size && memcmp(reader->at, word, size) == 0;

    reader->at += found ? size : 0;
    return found;
}

/* From just behind an opening quote to the closing one, or NULL. */
static const char *closing_quote(const char *start, const char *end)
{
    for (const char *quote = start; (quote = memchr(quote, '"', (size_t)(end - quote))); quote++) {
        const char *slashes = quote;

        while (slashes > start && slashes[-1] == '\\')
            slashes--;
        if ((quote - slashes) % 2 == 0)
            return quote;
    }
    return NULL;
}

/* The code of a \uXXXX, or -1. */
static long code_at(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    char digits[] = {at[2], at[3], at[4], at[5], '\0'};
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static void add_character(struct buffer *out, long code)
{
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    buffer_add(out, &(unsigned char){leads[following] | code >> 6 * following}, 1);
    while (following--)
        buffer_add(out, &(unsigned char){0x80 | (code >> 6 * following & 0x3F)}, 1);
}

/* Returns what follows the escape, or NULL if it is none. */
static const char *add_unescaped(struct buffer *out, const char *at, const char *end, bool is_key)
{
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name = at[1] ? strchr(names, at[1]) : NULL;

    if (name) {
        buffer_add(out, &meanings[name - names], 1);
        return at + 2;
    }
    long code = code_at(at, end), low = code >= 0xD800 && code <= 0xDBFF ? code_at(at + 6, end) : -1;
    if (code < 0)
        return NULL;
    if (low >= 0xDC00 && low <= 0xDFFF) {
        add_character(out, 0x10000 + (code - 0xD800) * 0x400 + (low - 0xDC00));
        return at + 12;
    }
    add_character(out, (code >= 0xD800 && code <= 0xDFFF) || (is_key && !code) ? REPLACEMENT : code);
    return at + 6;
}

/* The text is valid until the next string or number is read. */
static const char *read_string(struct reader *reader, size_t *size, bool is_key)
{
    const char *end = accept(reader, '"') ? closing_quote(reader->at, reader->end) : NULL, *at = reader->at;

    if (!end || memchr(at, '\0', *size = (size_t)(end - at)))
        return NULL;
    reader->at = end + 1;
    const char *escape = memchr(at, '\\', *size);
    if (!escape)
        return at;
    for (reader->spelt.size = 0; escape; escape = memchr(at, '\\', (size_t)(end - at))) {
        buffer_add(&reader->spelt, at, (size_t)(escape - at));
        if (!(at = add_unescaped(&reader->spelt, escape, end, is_key)))
            return NULL;
    }
    buffer_add(&reader->spelt, at, (size_t)(end - at));
    *size = reader->spelt.size;
    return buffer_text(&reader->spelt);
}

static bool accept_digits(struct reader *reader)
{
    const char *start = reader->at;

    while (reader->at < reader->end && *reader->at >= '0' && *reader->at <= '9')
        reader->at++;
    return reader->at > start;
}

static bool read_number(struct reader *reader)
{
    const char *start = reader->at;

    accept_word(reader, "-");
    if ((!accept_word(reader, "0") && !accept_digits(reader)) || (accept_word(reader, ".") && !accept_digits(reader)))
        return false;
    if (accept_word(reader, "e") || accept_word(reader, "E")) {
        if (!accept_word(reader, "+"))
            accept_word(reader, "-");
        if (!accept_digits(reader))
            return false;
    }
    reader->spelt.size = 0;
    buffer_add(&reader->spelt, start, (size_t)(reader->at - start));
    char *rest;
    errno = 0;
    long long whole = strtoll(buffer_text(&reader->spelt), &rest, 10);
    if (!errno && !*rest) {
        packed_add_integer(reader->out, whole);
        return true;
    }
    double number = strtod(buffer_text(&reader->spelt), NULL);
    packed_add_double(reader->out, number);
    return isfinite(number);
}

/* Steps over a list or a map, looking only at its brackets and quotes. */
static bool skip_container(struct reader *reader)
{
    for (size_t depth = 0; reader->at < reader->end;) {
        char byte = *reader->at++;

        if (byte == '"') {
            const char *quote = closing_quote(reader->at, reader->end);

            reader->at = quote ? quote + 1 : reader->end;
        } else if (byte == '{' || byte == '[') {
            depth++;
        } else if ((byte == '}' || byte == ']') && --depth == 0) {
            return true;
        }
    }
    return false;
}

static bool is_at_container(struct reader *reader)
{
    return peek(reader) == '{' || peek(reader) == '[';
}

static bool read_member(struct reader *reader, int depth, const char *omit)
{
    size_t size, before = reader->out->size;
    const char *key = read_string(reader, &size, true);

    if (!key || !accept(reader, ':'))
        return false;
    const char *rest = omit && strnlen(omit, size) == size && memcmp(omit, key, size) == 0 ? omit + size : NULL;
    bool is_omitted = rest && !*rest;
    if (is_omitted && is_at_container(reader))
        return skip_container(reader);
    packed_add_key(reader->out, key, size);
    bool read = read_value(reader, depth, rest && *rest == '.' ? rest + 1 : NULL);
    if (is_omitted)
        reader->out->size = before;
    return read;
}

static bool read_container(struct reader *reader, int depth, const char *omit)
{
    bool is_map = *reader->at++ == '{';
    char closing = is_map ? '}' : ']';
    size_t opened = packed_open(reader->out, is_map ? PACKED_OBJECT : PACKED_ARRAY);

    if (peek(reader) != closing) {
        do {
            if (!(is_map ? read_member : read_value)(reader, depth, omit))
                return false;
        } while (accept(reader, ','));
    }
    packed_close(reader->out, opened);
    return accept(reader, closing);
}

static bool read_constant(struct reader *reader, const char *word, enum packed_type type)
{
    packed_add_constant(reader->out, type);
    return accept_word(reader, word);
}

static bool read_value(struct reader *reader, int depth, const char *omit)
{
    size_t size;
    const char *text;

    switch (peek(reader)) {
    case '{':
    case '[':
        if (depth < DEEPEST_KEPT)
            return read_container(reader, depth + 1, omit);
        packed_add_constant(reader->out, PACKED_NULL);
        return skip_container(reader);
    case '"':
        if ((text = read_string(reader, &size, false)))
            packed_add_string(reader->out, text, size);
        return text != NULL;
    case 't':
        return read_constant(reader, "true", PACKED_TRUE);
    case 'f':
        return read_constant(reader, "false", PACKED_FALSE);
    case 'n':
        return read_constant(reader, "null", PACKED_NULL);
    default:
        return read_number(reader);
    }
}

bool packed_from_json(struct buffer *out, const char *text, size_t size, const char *omit, struct failure *failure)
{
    struct reader reader = {text, text + size, out, {0}};
    size_t before = out->size;
    bool read = read_value(&reader, 0, omit) && !peek(&reader) && reader.at == reader.end;
    bool overflowed = out->overflowed || reader.spelt.overflowed;

    buffer_clear(&reader.spelt);
    if (read && !overflowed)
        return true;
    out->size = before;
    return overflowed ? fail(failure, "TooLarge", "the JSON is too large")
                      : fail(failure, "Invalid", "not JSON, near byte %td", reader.at - text);
}
