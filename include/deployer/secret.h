/* Removes secrets from text. The process remembers those that it used most recently. Any thread. */
#pragma once

#include <stdint.h>

#include "deployer/buffer.h"

#define REDACTED "<redacted>"

/* What to look for: a hash set with the fingerprints of pieces of secrets. A zeroed one is empty; free `slots`. */
struct secret_set {
    uint64_t *slots;
    size_t capacity, count;
    uint64_t lengths; /* bit n - 1 is set if a piece has n bytes */
};

void secret_set_add(struct secret_set *set, const char *value, size_t size);
void secret_remember(const char *value, size_t size);
/* Copies text without the remembered secrets, nor those in `more`, which may be NULL. The time grows with the size of
   the text alone. */
void secret_scrub(struct buffer *out, const char *text, size_t size, const struct secret_set *more);
