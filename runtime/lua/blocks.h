/*
 * Small blocks that Lua has freed, kept for its next allocations. A collection frees thousands at once, which overflows
 * malloc's own cache: it would merge them all, only to split them again. A zeroed set is empty. One thread.
 */
#pragma once

#include <stddef.h>

#define BLOCK_SIZES 50

struct blocks {
    void *free[BLOCK_SIZES]; /* by size; each block starts with the address of the next */
    size_t bytes;
};

/* Like mem_resize and free, with whose blocks these may be mixed. */
void *blocks_resize(struct blocks *blocks, void *block, size_t old_size, size_t size);
void blocks_free(struct blocks *blocks, void *block);
void blocks_clear(struct blocks *blocks);
