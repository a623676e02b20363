/* Removes secrets from text. The process remembers those that it used most recently. Any thread. */
#pragma once

#include "deployer/buffer.h"
#include "deployer/map.h"

#define REDACTED "<redacted>"

/* Adds to `forms`, as keys, the ways a value shows up in output: each of its lines, as is and encoded. */
void secret_add_forms(struct map *forms, const char *value, size_t size);
void secret_remember(const char *value, size_t size);
/* Copies text without the remembered secrets, nor those in `more_forms`, which may be NULL. */
void secret_scrub(struct buffer *out, const char *text, size_t size, const struct map *more_forms);
