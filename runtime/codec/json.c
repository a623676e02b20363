#include "deployer/json.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_STEP 128
#define ESCAPE_SIZE ((size_t)6)

enum number_check { NUMBERS_EXACT, NUMBERS_CLAMPED, NUMBERS_NOT_FINITE };

/* json-c accepts NaN and Infinity, and clamps integers that do not fit. */
static enum number_check check_numbers(json_object *value)
{
    enum number_check worst = NUMBERS_EXACT, found;

    switch (json_object_get_type(value)) {
    case json_type_double:
        return isfinite(json_object_get_double(value)) ? NUMBERS_EXACT : NUMBERS_NOT_FINITE;
    case json_type_int:
        return json_object_get_int64(value) == INT64_MIN || json_object_get_uint64(value) > INT64_MAX ? NUMBERS_CLAMPED
                                                                                                      : NUMBERS_EXACT;
    case json_type_array:
        for (size_t i = 0; i < json_length(value); i++)
            if ((found = check_numbers(json_object_array_get_idx(value, i))) > worst)
                worst = found;
        return worst;
    case json_type_object: {
        json_object_object_foreach (value, key, member) {
            (void)key;
            if ((found = check_numbers(member)) > worst)
                worst = found;
        }
        return worst;
    }
    default:
        return NUMBERS_EXACT;
    }
}

static bool exceeds_int64(const char *token, size_t size)
{
    bool negative = *token == '-';
    const char *bound = negative ? "-9223372036854775808" : "9223372036854775807";

    for (size_t i = negative; i < size; i++)
        if (!isdigit((unsigned char)token[i]))
            return false;
    return size > strlen(bound) || (size == strlen(bound) && memcmp(token, bound, size) > 0);
}

/* The code of the \uXXXX at the start of part of a valid string, or -1. */
static long escape_at(const char *text, size_t size)
{
    if (size < ESCAPE_SIZE || text[0] != '\\' || text[1] != 'u')
        return -1;
    return strtol((char[]){text[2], text[3], text[4], text[5], '\0'}, NULL, 16);
}

/* Copies a string token with its surrogate pairs as UTF-8. True if it holds a NUL. */
static bool respell_string(struct buffer *out, const char *token, size_t size)
{
    bool has_nul = false;

    for (size_t at = 0, width; at < size; at += width) {
        long high = escape_at(token + at, size - at);
        long low = high >= 0xD800 && high <= 0xDBFF ? escape_at(token + at + ESCAPE_SIZE, size - at - ESCAPE_SIZE) : -1;

        has_nul |= high == 0;
        if (low >= 0xDC00 && low <= 0xDFFF) {
            long code = 0x10000 + (high - 0xD800) * 0x400 + (low - 0xDC00);

            buffer_add(out,
                       (unsigned char[]){0xF0 | code >> 18, 0x80 | (code >> 12 & 0x3F), 0x80 | (code >> 6 & 0x3F),
                                         0x80 | (code & 0x3F)},
                       4);
            width = 2 * ESCAPE_SIZE;
        } else {
            buffer_add(out, token + at, width = token[at] == '\\' && at + 1 < size ? 2 : 1);
        }
    }
    return has_nul;
}

static bool has_risky_escape(const char *text, size_t size)
{
    for (const char *at = text, *end = text + size; (at = memchr(at, '\\', (size_t)(end - at))); at++) {
        long code = escape_at(at, (size_t)(end - at));

        if (code == 0 || (code >= 0xD800 && code <= 0xDBFF))
            return true;
    }
    return false;
}

static size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;

    while (offset)
        line += text[--offset] == '\n';
    return line;
}

/* Where the string that opens at `start` ends. */
static size_t string_end(const char *text, size_t start, size_t size)
{
    size_t end = start + 1;

    while (end < size && text[end] != '"')
        end += text[end] == '\\' ? 2 : 1;
    return end < size ? end + 1 : size;
}

bool json_fits(const char *text, size_t size, size_t most_values, struct failure *failure)
{
    size_t containers = 0, separators = 0;

    for (size_t at = 0; at < size; at = text[at] == '"' ? string_end(text, at, size) : at + 1) {
        if (text[at] == '\'') /* json-c takes it for the start of a key, in which a " would hide the rest from us */
            return fail(failure, "Invalid", "line %zu: not JSON: text needs double quotes", line_at(text, at));
        if ((text[at] == '{' || text[at] == '[') && ++containers > JSON_MOST_CONTAINERS)
            return fail(failure, "TooLarge", "the JSON has more than %d maps and lists", JSON_MOST_CONTAINERS);
        separators += text[at] == ',' || text[at] == ':';
        if (containers + separators >= most_values)
            return fail(failure, "TooLarge", "the JSON has more than %zu values", most_values);
    }
    return true;
}

/*
 * Copies valid JSON in a form that json-c reads without loss. It clamps integers that only a double can hold, garbles
 * some surrogate pairs, and cuts a key at a NUL, for which there is no other form.
 */
static bool respell(struct buffer *out, const char *text, size_t size, struct failure *failure)
{
    bool after_nul = false;

    for (size_t start = 0, end; start < size; start = end) {
        end = start + 1;
        if (text[start] == '"') {
            end = string_end(text, start, size);
            after_nul = respell_string(out, text + start, end - start);
            continue;
        }
        if (text[start] == ':' && after_nul)
            return fail(failure, "Invalid", "a key contains a NUL character");
        if (text[start] == '-' || isdigit((unsigned char)text[start]))
            while (end < size && text[end] && strchr("0123456789.eE+-", text[end]))
                end++;
        buffer_add(out, text + start, end - start);
        if (exceeds_int64(text + start, end - start))
            buffer_add_string(out, ".0");
    }
    return true;
}

static bool tokenize(json_object **out, size_t *used, const char *text, size_t size, struct failure *failure)
{
    json_tokener *tokener = json_tokener_new_ex(JSON_DEEPEST + 1);

    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS);
    *out = json_tokener_parse_ex(tokener, text, (int)size);
    *used = json_tokener_get_parse_end(tokener);
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        *out = json_tokener_parse_ex(tokener, " ", 1); /* ends a bare number or word */
    enum json_tokener_error error = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (error == json_tokener_success)
        return true;
    size_t line = line_at(text, *used < size ? *used : size);
    if (error == json_tokener_error_depth)
        return fail(failure, "Invalid", "line %zu: the JSON is nested more than %d levels deep", line, JSON_DEEPEST);
    return fail(failure, "Invalid", "line %zu: not JSON: %s", line,
                error == json_tokener_continue ? "it ends too soon" : json_tokener_error_desc(error));
}

bool json_parse_first(json_object **out, size_t *used, const char *text, size_t size, struct failure *failure)
{
    *out = NULL;
    if (size > BUFFER_LIMIT)
        return fail(failure, "TooLarge", "the JSON is larger than %zu bytes", BUFFER_LIMIT);
    if (!tokenize(out, used, text, size, failure))
        return false;
    enum number_check numbers = check_numbers(*out);
    if (numbers == NUMBERS_CLAMPED || has_risky_escape(text, *used)) {
        struct buffer safe = {0};
        size_t ignored;

        json_object_put(*out);
        *out = NULL;
        bool parsed =
            respell(&safe, text, *used, failure) && tokenize(out, &ignored, buffer_text(&safe), safe.size, failure);
        buffer_clear(&safe);
        if (!parsed)
            return false;
        numbers = check_numbers(*out);
    }
    if (numbers == NUMBERS_NOT_FINITE) {
        json_object_put(*out);
        *out = NULL;
        return fail(failure, "Invalid", "not JSON: a number is not finite");
    }
    while (*used < size && isspace((unsigned char)text[*used]))
        ++*used;
    return true;
}

bool json_parse(json_object **out, const char *text, size_t size, struct failure *failure)
{
    size_t used = 0;

    if (!json_parse_first(out, &used, text, size, failure))
        return false;
    if (used == size)
        return true;
    json_object_put(*out);
    *out = NULL;
    return fail(failure, "Invalid", "line %zu: not JSON: text follows the value", line_at(text, used));
}

const char *json_text(json_object *value)
{
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

/* Copies the first name of a path, and returns the rest, or NULL after the last name. */
static const char *first_step(char name[LONGEST_STEP], const char *path)
{
    size_t size = strcspn(path, ".");

    snprintf(name, LONGEST_STEP, "%.*s", (int)size, path);
    return path[size] ? path + size + 1 : NULL;
}

json_object *json_at(json_object *value, const char *path)
{
    char name[LONGEST_STEP];

    while (path && value) {
        path = first_step(name, path);
        value = json_object_object_get(value, name);
    }
    return value;
}

const char *json_string_at(json_object *value, const char *path)
{
    json_object *member = json_at(value, path);

    return json_object_is_type(member, json_type_string) ? json_object_get_string(member) : NULL;
}

bool json_true_at(json_object *value, const char *path)
{
    json_object *member = json_at(value, path);

    return json_object_is_type(member, json_type_boolean) && json_object_get_boolean(member);
}

size_t json_length(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

void json_set(json_object *object, const char *path, json_object *member)
{
    char name[LONGEST_STEP];

    while ((path = first_step(name, path))) {
        json_object *inner = json_object_object_get(object, name);

        if (!json_object_is_type(inner, json_type_object))
            json_object_object_add(object, name, inner = json_object_new_object());
        object = inner;
    }
    json_object_object_add(object, name, member);
}

void json_set_string(json_object *object, const char *path, const char *text)
{
    if (text)
        json_set(object, path, json_object_new_string(text));
}
