/* Growing bytes with a limit. A zeroed buffer is empty and holds up to BUFFER_LIMIT. One thread at a time. */
#pragma once

#include <stdbool.h>

#include "deployer/memory.h"

#define BUFFER_LIMIT (256 * MIB)

struct buffer {
    char *data; /* NUL-terminated once anything was added */
    size_t size, capacity, limit;
    bool overflowed; /* an addition was refused; later ones are too */
};

bool buffer_add(struct buffer *buffer, const void *bytes, size_t size);
bool buffer_add_string(struct buffer *buffer, const char *text);
bool buffer_add_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Never NULL. Valid until the buffer changes. */
const char *buffer_text(const struct buffer *buffer);
void buffer_drop_front(struct buffer *buffer, size_t size);
/* Hands the text to the caller and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_clear(struct buffer *buffer);
