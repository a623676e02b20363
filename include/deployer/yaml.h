/* YAML to and from json-c trees, read as kubectl reads it. Any thread. */
#pragma once

#include "deployer/json.h"

enum yaml_scalars {
    YAML_RESOLVED, /* `yes` is true and `1.10` is 1.1 */
    YAML_AS_TYPED, /* every scalar and key is the text that was typed */
};

/* An array of the documents that are not empty, which the caller releases; NULL on failure. */
json_object *yaml_parse(const char *bytes, size_t size, enum yaml_scalars scalars, struct failure *failure);
/* One document, which reads back as the same value. */
void yaml_write(struct buffer *out, json_object *value);

/* What a plain scalar stands for. False for infinity and NaN, which JSON lacks. */
bool yaml_resolve_plain(json_object **out, const char *text);
bool yaml_is_null(const char *text);
/* The text of a plain scalar as a map key, which the caller frees; NULL if it cannot be one. */
char *yaml_resolve_key(const char *text);
