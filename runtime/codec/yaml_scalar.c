/* What plain scalars mean to kubectl: YAML 1.1 as its Go library reads it. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "deployer/text.h"
#include "deployer/yaml.h"

#define DIGITS "0123456789"

struct scalar {
    enum { STRING, NOTHING, BOOLEAN, INTEGER, BEYOND_INT64, FLOAT } type;
    int64_t integer;
    double number;
};

/* `words` are separated by spaces. */
static bool is_one_of(const char *text, const char *words)
{
    size_t size = strlen(text);

    while (*words) {
        size_t length = strcspn(words, " ");

        if (length == size && memcmp(words, text, size) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

static int take_base(const char **digits)
{
    const char *text = *digits;

    if (text[0] != '0' || !text[1])
        return 10;
    if (!strchr("xXoObB", text[1]))
        return 8;
    *digits += 2;
    return tolower(text[1]) == 'x' ? 16 : tolower(text[1]) == 'o' ? 8 : 2;
}

static bool read_integer(struct scalar *out, const char *text)
{
    bool negative = *text == '-', has_sign = negative || *text == '+';
    const char *digits = text + has_sign;
    int base = take_base(&digits);

    if (text_starts_with(text, "0b") && (*digits == '-' || *digits == '+')) /* Go allows a sign here too */
        negative = *digits++ == '-';
    const char *allowed = base == 16 ? DIGITS "abcdefABCDEF" : base == 10 ? DIGITS : base == 8 ? "01234567" : "01";
    if (!*digits || digits[strspn(digits, allowed)])
        return false;
    errno = 0;
    uint64_t magnitude = strtoull(digits, NULL, base);
    bool fits = magnitude <= (uint64_t)INT64_MAX + negative;
    if (errno || (!fits && has_sign))
        return false;
    if (fits)
        *out = (struct scalar){.type = INTEGER, .integer = (int64_t)(negative ? 0 - magnitude : magnitude)};
    else
        *out = (struct scalar){.type = BEYOND_INT64, .number = (double)magnitude};
    return true;
}

static void read_float(struct scalar *out, const char *text)
{
    char *end;
    double number = strtod(text, &end);

    if (end > text && !*end && !text[strspn(text, DIGITS ".eE+-")] && isfinite(number))
        *out = (struct scalar){.type = FLOAT, .number = number};
}

static struct scalar read_number(const char *text)
{
    struct scalar scalar = {.type = STRING};
    char *bare = mem_string(text), *end = bare;

    for (const char *at = text; *at; at++) {
        /* After a leading dot, an underscore goes only from between digits. */
        bool dropped =
            *at == '_' && (*text != '.' || (isdigit((unsigned char)at[-1]) && isdigit((unsigned char)at[1])));

        if (!dropped)
            *end++ = *at;
    }
    *end = '\0';
    if (!read_integer(&scalar, bare))
        read_float(&scalar, bare);
    free(bare);
    return scalar;
}

bool yaml_is_null(const char *text)
{
    return !*text || is_one_of(text, "~ null Null NULL");
}

static struct scalar classify(const char *text)
{
    if (yaml_is_null(text))
        return (struct scalar){.type = NOTHING};
    if (is_one_of(text, "y Y yes Yes YES on On ON true True TRUE"))
        return (struct scalar){.type = BOOLEAN, .integer = 1};
    if (is_one_of(text, "n N no No NO off Off OFF false False FALSE"))
        return (struct scalar){.type = BOOLEAN};
    if (!strchr(DIGITS "+-.", *text))
        return (struct scalar){.type = STRING};
    if (is_one_of(text + (*text == '+' || *text == '-'), ".inf .Inf .INF"))
        return (struct scalar){.type = FLOAT, .number = *text == '-' ? -INFINITY : INFINITY};
    if (is_one_of(text, ".nan .NaN .NAN"))
        return (struct scalar){.type = FLOAT, .number = NAN};
    return read_number(text);
}

bool yaml_resolve_plain(json_object **out, const char *text)
{
    struct scalar scalar = classify(text);

    *out = NULL;
    if (!isfinite(scalar.number))
        return false;
    if (scalar.type == STRING)
        *out = json_object_new_string(text);
    else if (scalar.type == BOOLEAN)
        *out = json_object_new_boolean(scalar.integer != 0);
    else if (scalar.type == INTEGER)
        *out = json_object_new_int64(scalar.integer);
    else if (scalar.type == FLOAT && scalar.number == floor(scalar.number) && fabs(scalar.number) < 0x1p63)
        *out = json_object_new_int64((int64_t)scalar.number);
    else if (scalar.type != NOTHING)
        *out = json_object_new_double(scalar.number);
    return true;
}

/* Go's shortest form of a 32-bit float. */
static char *float_key(float number)
{
    char text[32];
    int decimals = 0;

    if (!isfinite(number))
        return mem_string(isnan(number) ? ".nan" : number > 0 ? ".inf" : "-.inf");
    for (; decimals < 9; decimals++) {
        snprintf(text, sizeof text, "%.*e", decimals, (double)number);
        if (strtof(text, NULL) == number)
            break;
    }
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 6)
        return mem_string(text);
    return mem_format("%.*f", decimals > exponent ? decimals - exponent : 0, (double)number);
}

char *yaml_resolve_key(const char *text)
{
    struct scalar scalar = classify(text);

    switch (scalar.type) {
    case STRING:
        return mem_string(text);
    case BOOLEAN:
        return mem_string(scalar.integer ? "true" : "false");
    case INTEGER:
        return mem_format("%lld", (long long)scalar.integer);
    case FLOAT:
        return float_key((float)scalar.number);
    default:
        return NULL;
    }
}
