#include "blocks.h"

#include <malloc.h>
#include <string.h>

#include "deployer/memory.h"

#ifdef __SANITIZE_ADDRESS__
#define MOST_BYTES 0 /* the sanitizer must see every free */
#else
#define MOST_BYTES (512 * KIB)
#endif

/* The sizes are those that malloc rounds up to. */
#define STEP 16
#define LEAST 24

static size_t size_of(size_t rank)
{
    return LEAST + rank * STEP;
}

static void *take(struct blocks *blocks, size_t rank)
{
    void *block = blocks->free[rank];

    blocks->free[rank] = *(void **)block;
    blocks->bytes -= size_of(rank);
    return block;
}

void *blocks_resize(struct blocks *blocks, void *block, size_t old_size, size_t size)
{
    size_t rank = size <= LEAST ? 0 : (size - LEAST + STEP - 1) / STEP;

    if (rank >= BLOCK_SIZES || !blocks->free[rank])
        return mem_resize(block, size);
    void *taken = take(blocks, rank);
    if (block) {
        memcpy(taken, block, old_size < size ? old_size : size);
        blocks_free(blocks, block);
    }
    return taken;
}

void blocks_free(struct blocks *blocks, void *block)
{
    size_t size = malloc_usable_size(block), rank = (size - LEAST) / STEP;

    if (size < LEAST || rank >= BLOCK_SIZES || !MOST_BYTES) {
        free(block);
        return;
    }
    if (blocks->bytes > MOST_BYTES) /* or sizes that are no longer wanted would keep the room */
        blocks_clear(blocks);
    *(void **)block = blocks->free[rank];
    blocks->free[rank] = block;
    blocks->bytes += size_of(rank);
}

void blocks_clear(struct blocks *blocks)
{
    for (size_t rank = 0; rank < BLOCK_SIZES; rank++)
        while (blocks->free[rank])
            free(take(blocks, rank));
}
