#include "secret_view.h"

#include <ctype.h>
#include <string.h>

#include "deployer/memory.h"

#define LONGEST_ESCAPE 10 /* &#x10FFFF; and \U0010FFFF */
#define DUMP_BYTES 16     /* on one line */
#define DUMP_COLUMNS 70   /* after its offset */

/* An escape and what it stands for. A code point under 256 is one byte, since \xE9 and \u00e9 may both be é. */
struct escape {
    size_t size;
    long code;
};

static struct view view_from(const struct view *source)
{
    struct span *block = mem_resize(NULL, (source->size + 1) * (sizeof *block + 1));

    return (struct view){(unsigned char *)(block + source->size), 0, source, block};
}

void view_free(struct view *view)
{
    free(view->origins);
}

static inline void append(struct view *view, unsigned long byte, size_t start, size_t end)
{
    ((unsigned char *)view->bytes)[view->size] = (unsigned char)byte;
    view->origins[view->size++] = (struct span){(uint32_t)start, (uint32_t)end};
}

static void append_code(struct view *view, unsigned long code, struct span origin)
{
    int following = code < 0x100 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;

    append(view, following ? (0xff80UL >> following) | code >> 6 * following : code, origin.start, origin.end);
    while (following--)
        append(view, 0x80 | (code >> 6 * following & 0x3f), origin.start, origin.end);
}

static short hex_digits[256], base64_digits[256]; /* each byte's value, or -1 */

__attribute__((constructor)) static void fill_digits(void)
{
    static const unsigned char lower[] = "0123456789abcdef";
    static const unsigned char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    memset(hex_digits, -1, sizeof hex_digits);
    memset(base64_digits, -1, sizeof base64_digits);
    for (short value = 0; value < 16; value++)
        hex_digits[lower[value]] = hex_digits[toupper(lower[value])] = value;
    for (short value = 0; value < 64; value++)
        base64_digits[base64[value]] = value;
    base64_digits['-'] = base64_digits['+'];
    base64_digits['_'] = base64_digits['/'];
}

bool is_base64_digit(unsigned char byte)
{
    return base64_digits[byte] >= 0;
}

/* -1 unless the text is the prefix and then the digits of a code point. */
static long code_after(const char *prefix, int base, const unsigned char *text, size_t size)
{
    size_t at = strlen(prefix);
    long code = size > at && memcmp(text, prefix, at) == 0 ? 0 : -1;

    for (; at < size && code >= 0; at++) {
        int digit = hex_digits[text[at]];

        code = digit >= 0 && digit < base && code * base + digit <= 0x10ffff ? code * base + digit : -1;
    }
    return code;
}

static struct escape entity_before(const unsigned char *end, size_t room)
{
    static const char *const names[] = {"&&amp;", "<&lt;", ">&gt;", "\"&quot;", "'&apos;"}; /* after what it means */
    size_t size = 2;

    while (size < room && size < LONGEST_ESCAPE && *(end - size) != '&')
        size++;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i] + 1) == size && memcmp(end - size, names[i] + 1, size) == 0)
            return (struct escape){size, names[i][0]};
    long code = code_after("&#x", 16, end - size, size - 1);
    code = code >= 0 ? code : code_after("&#", 10, end - size, size - 1);
    return (struct escape){code >= 0 ? size : 0, code};
}

static struct escape number_before(const unsigned char *end, size_t room)
{
    static const struct {
        const char *prefix;
        int base;
        size_t size;
    } forms[] = {{"%", 16, 3}, {"\\x", 16, 4}, {"\\", 8, 4}, {"\\u", 16, 6}, {"\\U", 16, 10}};

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        size_t size = forms[i].size;
        bool may_be = size <= room && *(end - size) == (unsigned char)forms[i].prefix[0];
        long code = may_be ? code_after(forms[i].prefix, forms[i].base, end - size, size) : -1;

        if (code >= 0xdc00 && code <= 0xdfff && room >= 12) { /* JSON writes a large code point as two halves */
            long high = code_after("\\u", 16, end - 12, 6);

            if (high >= 0xd800 && high <= 0xdbff)
                return (struct escape){12, 0x10000 + ((high & 0x3ff) << 10) + (code & 0x3ff)};
        } else if (code >= 0 && (code < 0xd800 || code > 0xdfff)) {
            return (struct escape){size, code};
        }
    }
    return (struct escape){0};
}

/* The escape that a view ends with. Its size is 0 if there is none. */
static struct escape last_escape(const struct view *view)
{
    static const char letters[] = "abefnrtv", controls[] = "\a\b\033\f\n\r\t\v";

    if (view->size < 2)
        return (struct escape){0};
    const unsigned char *end = view->bytes + view->size, before = end[-2], last = end[-1];
    const char *letter = before == '\\' ? memchr(letters, last, sizeof letters - 1) : NULL;

    if (letter)
        return (struct escape){2, controls[letter - letters]};
    if (before == '\\' && !isalnum(last) && last != '%') /* in a URL, what follows the backslash may be escaped too */
        return (struct escape){2, last};
    if ((before == 0xc2 || before == 0xc3) && (last & 0xc0) == 0x80)
        return (struct escape){2, (before & 3) << 6 | (last & 0x3f)};
    if (last == ';')
        return entity_before(end, view->size);
    return hex_digits[last] >= 0 ? number_before(end, view->size) : (struct escape){0};
}

/* What an escape stands for may complete another. Each step shortens the view, so the time is linear. */
struct view view_unescaped(const struct view *source)
{
    static const bool opens_escape[256] = {['\\'] = true, ['%'] = true, ['&'] = true, [0xc2] = true, [0xc3] = true};
    struct view view = view_from(source);

    for (size_t at = 0, open_until = 0; at < source->size; at++) {
        append(&view, source->bytes[at], at, at + 1);
        if (opens_escape[source->bytes[at]])
            open_until = view.size + LONGEST_ESCAPE; /* most bytes are far from any */
        for (struct escape escape; view.size < open_until && (escape = last_escape(&view)).size;) {
            view.size -= escape.size;
            append_code(&view, (unsigned long)escape.code,
                        (struct span){view.origins[view.size].start, (uint32_t)at + 1});
        }
    }
    return view;
}

struct view view_squeezed(const struct view *source)
{
    static const bool added[256] = {
        ['"'] = true, ['\''] = true, ['\\'] = true, ['$'] = true, ['+'] = true, [','] = true};
    struct view view = view_from(source);

    for (size_t at = 0; at < source->size; at++)
        if (source->bytes[at] > ' ' && !added[source->bytes[at]])
            append(&view, source->bytes[at], at, at + 1);
    return view;
}

static struct view view_of_digits(const struct view *source, const short *values, int width, size_t skipped)
{
    struct view view = view_from(source);
    unsigned long bits = 0;
    int count = 0;

    for (size_t at = 0, previous = 0, seen = 0; at < source->size; at++) {
        int digit = values[source->bytes[at]];
        bool is_list_item = source->bytes[at] == '-' && at + 1 < source->size && source->bytes[at + 1] == ' ';

        if (digit < 0 || is_list_item || seen++ < skipped)
            continue;
        bits = bits << width | (unsigned long)digit;
        count += width;
        if (count >= 8) {
            count -= 8;
            append(&view, bits >> count, previous, at + 1);
        }
        previous = at;
    }
    return view;
}

struct view view_of_base64(const struct view *source, size_t skipped)
{
    return view_of_digits(source, base64_digits, 6, skipped);
}

struct view view_of_hex(const struct view *source, size_t skipped)
{
    return view_of_digits(source, hex_digits, 4, skipped);
}

/* The length of the word at that place if it is all hex digits, and else 0. */
static size_t hex_word(const struct view *view, size_t at)
{
    size_t end = at;

    while (end < view->size && hex_digits[view->bytes[end]] >= 0)
        end++;
    return end < view->size && isalnum(view->bytes[end]) ? 0 : end - at;
}

/* Returns where the line's hex ends. */
static size_t append_dump_line(struct view *view, size_t start)
{
    const struct view *source = view->source;
    size_t at = start, end = start;

    while (end < source->size && end < start + DUMP_COLUMNS && source->bytes[end] != '\n')
        end++;
    for (size_t full = view->size + DUMP_BYTES; view->size < full && at + 2 < end && source->bytes[at] == ' ';) {
        size_t word = at + 1 + (source->bytes[at + 1] == ' '), length = hex_word(source, word);

        if (length != 2 && length != 4)
            break;
        for (at = word; at < word + length; at += 2)
            append(view, 16UL * hex_digits[source->bytes[at]] + hex_digits[source->bytes[at + 1]], start, end);
    }
    return at;
}

struct view view_of_dump(const struct view *source)
{
    struct view view = view_from(source);

    for (size_t at = 0; at < source->size;) {
        size_t length = at && isalnum(source->bytes[at - 1]) ? 0 : hex_word(source, at), after = at + length;
        bool is_offset = (length == 7 || length == 8) && after < source->size;

        at = is_offset ? append_dump_line(&view, after + (source->bytes[after] == ':')) : at + 1;
    }
    return view;
}
