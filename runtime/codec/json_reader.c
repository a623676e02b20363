#include "deployer/json_reader.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "deployer/text.h"

#define REPLACEMENT 0xFFFD

static const char ENDS_TOO_SOON[] = "not JSON: it ends too soon";

bool json_refuse(struct json_reader *reader, const char *problem)
{
    if (!reader->problem)
        reader->problem = problem;
    return false;
}

static bool unexpected(struct json_reader *reader, const char *problem)
{
    return json_refuse(reader, reader->at == reader->end ? ENDS_TOO_SOON : problem);
}

/* The next byte that is no white space, or NUL at the end. */
static char peek(struct json_reader *reader)
{
    for (; reader->at < reader->end; reader->at++)
        if (*reader->at != ' ' && *reader->at != '\n' && *reader->at != '\r' && *reader->at != '\t')
            return *reader->at;
    return '\0';
}

static bool accept(struct json_reader *reader, char wanted)
{
    bool found = peek(reader) == wanted;

    reader->at += found;
    return found;
}

static bool accept_word(struct json_reader *reader, const char *word)
{
    size_t size = strlen(word);
    bool found = (size_t)(reader->end - reader->at) >= size && memcmp(reader->at, word, size) == 0;

    reader->at += found ? size : 0;
    return found;
}

/* Reads a \uXXXX and returns its code, or reads nothing and returns -1. */
static long accept_code(struct json_reader *reader)
{
    const char *at = reader->at;

    if (reader->end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    char digits[] = {at[2], at[3], at[4], at[5], '\0'};
    if (strspn(digits, "0123456789abcdefABCDEF") != 4)
        return -1;
    reader->at += 6;
    return strtol(digits, NULL, 16);
}

/* Joins a surrogate with the one that follows it. Half of a pair is no character. */
static long whole_character(struct json_reader *reader, long code)
{
    if (!text_is_surrogate(code))
        return code;
    const char *before = reader->at;
    long joined = text_join_surrogates(code, accept_code(reader));
    if (joined >= 0)
        return joined;
    reader->at = before;
    return REPLACEMENT;
}

static bool read_escape(struct json_reader *reader)
{
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name = reader->end - reader->at > 1 ? memchr(names, reader->at[1], sizeof names - 1) : NULL;

    if (name) {
        buffer_add(&reader->spelt, &meanings[name - names], 1);
        reader->at += 2;
        return true;
    }
    long code = accept_code(reader);
    if (code < 0)
        return json_refuse(reader, "not JSON: a backslash starts no escape");
    text_add_character(&reader->spelt, whole_character(reader, code));
    return true;
}

/* Reads the bytes of a string that stand for themselves. */
static void read_plain(struct json_reader *reader)
{
    const char *at = reader->text = reader->at;

    while (at < reader->end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ')
        at++;
    reader->size = (size_t)(at - reader->at);
    reader->at = at;
}

static void use_spelt(struct json_reader *reader)
{
    reader->text = buffer_text(&reader->spelt);
    reader->size = reader->spelt.size;
}

/* From just behind the opening quote. Only a string with escapes is copied. */
static bool read_string(struct json_reader *reader)
{
    read_plain(reader);
    if (accept_word(reader, "\""))
        return true;
    reader->spelt.size = 0;
    buffer_add(&reader->spelt, reader->text, reader->size);
    while (!accept_word(reader, "\"")) {
        if (reader->at == reader->end || *reader->at != '\\')
            return unexpected(reader, "not JSON: a string has a line break or control character");
        if (!read_escape(reader))
            return false;
        read_plain(reader);
        buffer_add(&reader->spelt, reader->text, reader->size);
    }
    use_spelt(reader);
    return true;
}

static bool read_digits(struct json_reader *reader)
{
    const char *start = reader->at;

    while (reader->at < reader->end && *reader->at >= '0' && *reader->at <= '9')
        reader->at++;
    return reader->at > start || unexpected(reader, "not JSON: a number lacks a digit");
}

static bool read_numeral(struct json_reader *reader)
{
    accept_word(reader, "-");
    if ((!accept_word(reader, "0") && !read_digits(reader)) || (accept_word(reader, ".") && !read_digits(reader)))
        return false;
    if (!accept_word(reader, "e") && !accept_word(reader, "E"))
        return true;
    if (!accept_word(reader, "+"))
        accept_word(reader, "-");
    return read_digits(reader);
}

static enum json_token read_number(struct json_reader *reader)
{
    const char *start = reader->at;
    char *rest;

    if (!read_numeral(reader))
        return JSON_BROKEN;
    reader->spelt.size = 0;
    buffer_add(&reader->spelt, start, (size_t)(reader->at - start));
    use_spelt(reader);
    errno = 0;
    reader->integer = strtoll(reader->text, &rest, 10);
    if (!errno && !*rest)
        return JSON_INTEGER;
    reader->number = strtod(reader->text, NULL);
    if (isfinite(reader->number))
        return JSON_DOUBLE;
    reader->at = start;
    json_refuse(reader, "a number is too large");
    return JSON_BROKEN;
}

enum json_token json_read_value(struct json_reader *reader)
{
    char first = peek(reader);

    if (first == '{' || first == '[') {
        reader->at++;
        reader->just_opened = true;
        return first == '{' ? JSON_OBJECT : JSON_ARRAY;
    }
    if (accept(reader, '"'))
        return read_string(reader) ? JSON_STRING : JSON_BROKEN;
    if (first == '-' || (first >= '0' && first <= '9'))
        return read_number(reader);
    if (accept_word(reader, "true"))
        return JSON_TRUE;
    if (accept_word(reader, "false"))
        return JSON_FALSE;
    if (accept_word(reader, "null"))
        return JSON_NULL;
    unexpected(reader, "not JSON: expected a value");
    return JSON_BROKEN;
}

bool json_read_member(struct json_reader *reader, enum json_token container)
{
    bool is_map = container == JSON_OBJECT, is_first = reader->just_opened;

    reader->just_opened = false;
    if (reader->problem || accept(reader, is_map ? '}' : ']'))
        return false;
    if (!is_first && !accept(reader, ','))
        return unexpected(reader, is_map ? "not JSON: expected , or }" : "not JSON: expected , or ]");
    if (!is_map)
        return true;
    if (!accept(reader, '"'))
        return unexpected(reader, "not JSON: expected a key in double quotes");
    return read_string(reader) && (accept(reader, ':') || unexpected(reader, "not JSON: expected a colon"));
}

const char *json_closing_quote(const char *start, const char *end)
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

void json_skip_container(struct json_reader *reader)
{
    reader->just_opened = false;
    for (size_t depth = 1; reader->at < reader->end;) {
        char byte = *reader->at++;

        if (byte == '"') {
            const char *quote = json_closing_quote(reader->at, reader->end);

            reader->at = quote ? quote + 1 : reader->end;
        } else if (byte == '{' || byte == '[') {
            depth++;
        } else if ((byte == '}' || byte == ']') && --depth == 0) {
            return;
        }
    }
    json_refuse(reader, ENDS_TOO_SOON);
}

struct json_reader json_reader_open(const char *text, size_t size)
{
    struct json_reader reader = {.start = text, .at = text, .end = text + size};

    accept_word(&reader, "\xEF\xBB\xBF");
    return reader;
}

static bool fail_in_place(const struct json_reader *reader, struct failure *failure)
{
    size_t line = 1, column = 1;

    for (const char *at = reader->start; at < reader->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xC0) != 0x80);
    }
    return fail(failure, "Invalid", "line %zu: %s (column %zu)", line, reader->problem, column);
}

bool json_reader_close(struct json_reader *reader, size_t *used, struct failure *failure)
{
    bool overflowed = reader->spelt.overflowed;

    buffer_clear(&reader->spelt);
    if (overflowed)
        return fail(failure, "TooLarge", "the JSON is too large");
    if (reader->problem)
        return fail_in_place(reader, failure);
    peek(reader);
    if (used)
        *used = (size_t)(reader->at - reader->start);
    else if (reader->at < reader->end)
        json_refuse(reader, "not JSON: text follows the value");
    return !reader->problem || fail_in_place(reader, failure);
}
