/*
 * Objects as compact JSON text, by "namespace/name", or by name alone if cluster-scoped. A zeroed cache is empty.
 * Loop thread only.
 */
#pragma once

#include "deployer/json.h"
#include "deployer/map.h"

struct cached {
    unsigned long long version; /* the resourceVersion, or 0 if that is not a number */
    char uid[40];
    char text[];
};

/* The caller frees the key. namespace may be NULL. */
char *cache_key(const char *namespace, const char *name);
char *cache_key_of(json_object *object);
unsigned long long cache_version(const char *resource_version);

/* What is kept of an object: its identity, its metadata but for managedFields, and the paths in the array `keep`, or
 * everything if that is NULL. The caller releases the result. */
json_object *cache_trim(json_object *object, json_object *keep);
/* The caller frees the entry. */
struct cached *cache_entry_new(json_object *trimmed);
/* The caller releases the object. */
json_object *cache_entry_parse(const struct cached *entry);
