/* The one reader of JSON text (RFC 8259). It hands out a value at a time, and its caller builds what it likes. */
#pragma once

#include <stdint.h>

#include "deployer/buffer.h"
#include "deployer/failure.h"

/* The problems that callers give to json_refuse. */
#define JSON_QUOTED(number) #number
#define JSON_DEEPER_THAN(most) "the JSON is nested more than " JSON_QUOTED(most) " levels deep"
#define JSON_TOO_DEEP JSON_DEEPER_THAN(JSON_DEEPEST)
#define JSON_NUL_IN_KEY "a key contains a NUL character"

enum json_token {
    JSON_BROKEN,
    JSON_NULL,
    JSON_FALSE,
    JSON_TRUE,
    JSON_INTEGER, /* no fraction or exponent, and within 64 bits */
    JSON_DOUBLE,
    JSON_STRING,
    JSON_ARRAY, /* these two are only opened: their members follow */
    JSON_OBJECT,
};

struct json_reader {
    /* What was read last, valid until the next read. `text` is a key, a string, or a number as it was written. */
    const char *text;
    size_t size;
    int64_t integer;
    double number;

    const char *start, *at, *end;
    const char *problem; /* the first one; `at` stays where it was found */
    bool just_opened;
    struct buffer spelt; /* holds `text` where it is not in the input as it stands */
};

/* A byte order mark is passed over. */
struct json_reader json_reader_open(const char *text, size_t size);
enum json_token json_read_value(struct json_reader *reader);
/* Steps to the next member of the open container, and reads its key if it has one. False at the end or a problem. */
bool json_read_member(struct json_reader *reader, enum json_token container);
/* Steps over the container that was just opened. Only its brackets and quotes are checked. */
void json_skip_container(struct json_reader *reader);
/* Stops the reader, with a problem that the caller has found. Returns false. */
bool json_refuse(struct json_reader *reader, const char *problem);
/* Whether all went well. *used tells where the next value starts; without `used`, there must be none. */
bool json_reader_close(struct json_reader *reader, size_t *used, struct failure *failure);

/* From just behind an opening quote to the closing one, or NULL. */
const char *json_closing_quote(const char *start, const char *end);
