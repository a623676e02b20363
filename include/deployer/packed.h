/*
 * JSON in a compact form that is read in place: one block with no pointers, in which a key that has been seen before
 * takes two bytes and a list or map can be stepped over. Parts of a value are borrowed from it. Loop thread only.
 */
#pragma once

#include <stdint.h>

#include "deployer/json.h"

struct packed;

enum packed_type {
    PACKED_NULL,
    PACKED_FALSE,
    PACKED_TRUE,
    PACKED_INTEGER,
    PACKED_DOUBLE,
    PACKED_STRING,
    PACKED_ARRAY,
    PACKED_OBJECT,
};

/*
 * Appends the one value of a text. The member at the path `omit`, which may be NULL and passes through lists, is left
 * out unread. One odd object must not cost a whole list or stream, so what lies too deep becomes null, and a NUL in a
 * key becomes U+FFFD.
 */
bool packed_from_json(struct buffer *out, const char *text, size_t size, const char *omit, struct failure *failure);
/* The caller releases the result. */
json_object *packed_to_json(const struct packed *value);

/* Reading. NULL counts as a null. */

/* The value that starts there. It is valid until the buffer changes. */
const struct packed *packed_in(const struct buffer *buffer, size_t offset);
enum packed_type packed_type(const struct packed *value);
size_t packed_size(const struct packed *value);
bool packed_equal(const struct packed *a, const struct packed *b);
int64_t packed_integer(const struct packed *value);
double packed_double(const struct packed *value);
/* NULL if it is no string. The text ends with a NUL, and may hold others. size may be NULL. */
const char *packed_string(const struct packed *value, size_t *size);
/* By a path such as "metadata.name"; NULL where missing or of another type. */
const struct packed *packed_at(const struct packed *value, const char *path);
const char *packed_string_at(const struct packed *value, const char *path);

/* A walk over a list or a map. Other values have no members. */
struct packed_walk {
    const char *key; /* NULL in a list */
    const struct packed *value;
    const unsigned char *next, *end;
    bool has_keys;
};

struct packed_walk packed_walk(const struct packed *container);
bool packed_step(struct packed_walk *walk);
size_t packed_count(const struct packed *container);

#define PACKED_EACH(member, container) for (struct packed_walk member = packed_walk(container); packed_step(&(member));)

/* Writing. Between packed_open and packed_close come the values, or keys and values in turn. */

size_t packed_open(struct buffer *out, enum packed_type type);
void packed_close(struct buffer *out, size_t opened);
void packed_add_key(struct buffer *out, const char *key, size_t size);
void packed_add_string(struct buffer *out, const char *text, size_t size);
void packed_add_integer(struct buffer *out, int64_t number);
void packed_add_double(struct buffer *out, double number);
/* null, false or true */
void packed_add_constant(struct buffer *out, enum packed_type type);
void packed_add(struct buffer *out, const struct packed *value);
/* A block of its own, which the caller frees. */
struct packed *packed_copy(const struct packed *value);
