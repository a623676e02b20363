/* What a watch keeps of an object, and under which key. Loop thread only. */
#pragma once

#include "deployer/packed.h"

/* "namespace/name", or the name alone if namespace is NULL. The caller frees the key. */
char *cache_key(const char *namespace, const char *name);
char *cache_key_of(const struct packed *object);
/* The resourceVersion, or 0 if that is not a number. */
unsigned long long cache_version(const struct packed *object);
bool cache_same_uid(const struct packed *a, const struct packed *b);

/* Appends the object with that identity, its metadata, and the paths in the array `keep`, or everything if that is
 * NULL. */
void cache_trim(struct buffer *out, const struct packed *object, const char *api_version, const char *kind,
                json_object *keep);
