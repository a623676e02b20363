#include "deployer/memory.h"

#include <stdio.h>
#include <string.h>

static void *checked(void *block)
{
    if (!block) {
        fputs("itz-deployer: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *mem_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *mem_resize(void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1));
}

char *mem_copy(const void *bytes, size_t size)
{
    char *copy = mem_zeroed(size + 1);

    return size ? memcpy(copy, bytes, size) : copy;
}

char *mem_string(const char *text)
{
    return text ? mem_copy(text, strlen(text)) : NULL;
}

void mem_replace(char **slot, const char *text)
{
    char *copy = mem_string(text);

    free(*slot);
    *slot = copy;
}

char *mem_vformat(const char *format, va_list arguments)
{
    char *text;

    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *mem_format(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = mem_vformat(format, arguments);
    va_end(arguments);
    return text;
}
