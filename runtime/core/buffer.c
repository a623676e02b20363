#include "deployer/buffer.h"

#include <string.h>

bool buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    size_t limit = buffer->limit ? buffer->limit : BUFFER_LIMIT;

    if (buffer->overflowed || size > limit - buffer->size) {
        buffer->overflowed = true;
        return false;
    }
    if (!buffer->data || buffer->size + size >= buffer->capacity) {
        buffer->capacity = buffer->size + buffer->size / 2 + size + 64;
        buffer->data = mem_resize(buffer->data, buffer->capacity);
    }
    if (size)
        memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return true;
}

bool buffer_add_string(struct buffer *buffer, const char *text)
{
    return buffer_add(buffer, text, strlen(text));
}

bool buffer_add_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = mem_vformat(format, arguments);
    va_end(arguments);
    bool added = buffer_add_string(buffer, text);
    free(text);
    return added;
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    if (size == buffer->size) {
        buffer_clear(buffer);
    } else if (size) {
        buffer->size -= size;
        memmove(buffer->data, buffer->data + size, buffer->size + 1);
    }
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer->data ? buffer->data : mem_string("");

    *buffer = (struct buffer){.limit = buffer->limit};
    return text;
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){.limit = buffer->limit};
}
