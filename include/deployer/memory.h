/* Allocation that cannot fail: the process ends when memory does. Results are freed with free(). Any thread. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

void *mem_zeroed(size_t size);
void *mem_resize(void *block, size_t size);
/* The copy ends with an added NUL. */
char *mem_copy(const void *bytes, size_t size);
/* NULL stays NULL. */
char *mem_string(const char *text);
/* Frees *slot and stores a copy of text, which may be NULL. */
void mem_replace(char **slot, const char *text);
char *mem_format(const char *format, ...) PRINTF_LIKE(1, 2);
char *mem_vformat(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
