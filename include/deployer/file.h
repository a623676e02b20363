/* Small local files. These calls block, so they suit start-up, tiny files and worker threads. Any thread. */
#pragma once

#include "deployer/buffer.h"
#include "deployer/failure.h"

/* Adds the file to `out`, within that buffer's limit. */
bool file_read(struct buffer *out, const char *path, struct failure *failure);
/* The text without trailing white space, which the caller frees; NULL on failure. */
char *file_read_text(const char *path, struct failure *failure);
/* A new file, in folders that are made as needed. One that exists is left as it is, and is a failure. */
bool file_create(const char *path, const char *text, size_t size, struct failure *failure);
void file_remove_tree(const char *path);
