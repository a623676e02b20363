#include "deployer/json.h"

#include <stdio.h>
#include <string.h>

#include "deployer/json_reader.h"

#define LONGEST_STEP 128

bool json_fits(const char *text, size_t size, size_t most_values, struct failure *failure)
{
    size_t containers = 0, separators = 0;

    for (const char *at = text, *end = text + size; at < end; at++) {
        if (*at == '"' && !(at = json_closing_quote(at + 1, end)))
            break;
        if ((*at == '{' || *at == '[') && ++containers > JSON_MOST_CONTAINERS)
            return fail(failure, "TooLarge", "the JSON has more than %d maps and lists", JSON_MOST_CONTAINERS);
        separators += *at == ',' || *at == ':';
        if (containers + separators >= most_values)
            return fail(failure, "TooLarge", "the JSON has more than %zu values", most_values);
    }
    return true;
}

static json_object *read_tree(struct json_reader *reader, int depth);

static void read_field(json_object *map, struct json_reader *reader, int depth)
{
    char *key = memcpy(mem_resize(NULL, reader->size + 1), reader->text, reader->size);

    key[reader->size] = '\0';
    if (strlen(key) == reader->size)
        json_object_object_add(map, key, read_tree(reader, depth));
    else
        json_refuse(reader, JSON_NUL_IN_KEY);
    free(key);
}

static json_object *read_container(struct json_reader *reader, enum json_token token, int depth)
{
    json_object *container = token == JSON_OBJECT ? json_object_new_object() : json_object_new_array();

    if (depth > JSON_DEEPEST)
        json_refuse(reader, JSON_TOO_DEEP);
    while (json_read_member(reader, token)) {
        if (token == JSON_OBJECT)
            read_field(container, reader, depth);
        else
            json_object_array_add(container, read_tree(reader, depth));
    }
    if (token == JSON_ARRAY)
        json_object_array_shrink(container, 0); /* a new list has room for 32 members */
    return container;
}

static json_object *read_tree(struct json_reader *reader, int depth)
{
    enum json_token token = json_read_value(reader);

    switch (token) {
    case JSON_FALSE:
    case JSON_TRUE:
        return json_object_new_boolean(token == JSON_TRUE);
    case JSON_INTEGER:
        return json_object_new_int64(reader->integer);
    case JSON_DOUBLE:
        return json_object_new_double_s(reader->number, reader->text); /* it is written again as it came */
    case JSON_STRING:
        return json_object_new_string_len(reader->text, (int)reader->size);
    case JSON_ARRAY:
    case JSON_OBJECT:
        return read_container(reader, token, depth + 1);
    default:
        return NULL;
    }
}

bool json_parse_first(json_object **out, size_t *used, const char *text, size_t size, struct failure *failure)
{
    *out = NULL;
    if (size > BUFFER_LIMIT)
        return fail(failure, "TooLarge", "the JSON is larger than %zu bytes", BUFFER_LIMIT);
    struct json_reader reader = json_reader_open(text, size);
    json_object *tree = read_tree(&reader, 0);
    if (!json_reader_close(&reader, used, failure)) {
        json_object_put(tree);
        return false;
    }
    *out = tree;
    return true;
}

bool json_parse(json_object **out, const char *text, size_t size, struct failure *failure)
{
    return json_parse_first(out, NULL, text, size, failure);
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
