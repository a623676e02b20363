/* JSON as json-c trees, in which NULL is JSON's null. Results are released with json_object_put. Any thread. */
#pragma once

#include <json-c/json.h>

#include "deployer/buffer.h"
#include "deployer/failure.h"

#define JSON_DEEPEST 200
#define JSON_MOST_CONTAINERS 100000 /* a json-c map takes most of a KiB, and `{}` two bytes */
#define JSON_MOST_VALUES 1000000

/* Whether text from outside has few enough values and keys, and maps and lists among them, to be made a tree. */
bool json_fits(const char *text, size_t size, size_t most_values, struct failure *failure);

/* One value, with nothing but white space after it. */
bool json_parse(json_object **out, const char *text, size_t size, struct failure *failure);
/* The first value of a stream; *used tells where the next one starts. */
bool json_parse_first(json_object **out, size_t *used, const char *text, size_t size, struct failure *failure);
/* Compact text, valid until the value changes or is released. */
const char *json_text(json_object *value);

/* Borrowed parts of a value by a path such as "metadata.name"; NULL, 0 or false where missing or of another type. */
json_object *json_at(json_object *value, const char *path);
const char *json_string_at(json_object *value, const char *path);
bool json_true_at(json_object *value, const char *path);
size_t json_length(json_object *array);

/* Takes over `member`, and makes the objects on the way to it. */
void json_set(json_object *object, const char *path, json_object *member);
void json_set_string(json_object *object, const char *path, const char *text);
