/* Conversions of text. Results go to the caller's buffer. Any thread. */
#pragma once

#include "deployer/buffer.h"

#define SHA256_HEX_SIZE 65
#define TIMESTAMP_SIZE 40

/* Either may be NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
bool text_is_surrogate(long code);
/* The character that two units of UTF-16 stand for, or -1 if they are no pair. */
long text_join_surrogates(long high, long low);
/* As UTF-8. */
void text_add_character(struct buffer *out, long code);
/* Bytes that are not UTF-8 become U+FFFD. */
void text_add_utf8(struct buffer *out, const char *bytes, size_t size);
/* A JSON string that is also a YAML string, as server-side apply needs. */
void text_add_quoted(struct buffer *out, const char *bytes, size_t size);
/* The shortest form that reads back as the same finite number; whole numbers have no fraction. */
void text_add_number(struct buffer *out, double number);
void text_add_url_escaped(struct buffer *out, const char *bytes, size_t size);
void text_add_base64(struct buffer *out, const char *bytes, size_t size);
/* False unless the text is padded base64. Line breaks are allowed. */
bool text_add_base64_decoded(struct buffer *out, const char *text, size_t size);
void text_sha256(char hex[SHA256_HEX_SIZE], const char *bytes, size_t size);
/* RFC 3339 in UTC, with 0 to 6 fraction digits. */
void text_format_time(char out[TIMESTAMP_SIZE], double unix_seconds, int fraction_digits);
bool text_parse_time(double *unix_seconds, const char *text);
