/* The headers and deltas in a Git pack, as gitformat-pack(5) describes them. Any thread. */
#pragma once

#include <git2.h>
#include <stdbool.h>
#include <stdint.h>

#include "deployer/buffer.h"

#define PACK_HEADER_SIZE 12
#define PACK_LONGEST_ENTRY 32  /* the header of one */
#define PACK_DELTA_PREAMBLE 20 /* holds a delta's two sizes */

struct pack_entry {
    git_object_t type;
    uint64_t size;                        /* of its content, inflated */
    uint64_t distance;                    /* back to the base of an OFS_DELTA */
    unsigned char base_id[GIT_OID_RAWSZ]; /* of a REF_DELTA */
};

bool pack_read_header(uint32_t *objects, const unsigned char bytes[PACK_HEADER_SIZE]);
/* Both return the header's length. Reading gives 0 if it is incomplete or malformed. */
size_t pack_read_entry(struct pack_entry *entry, const unsigned char *bytes, size_t size);
size_t pack_write_entry(unsigned char out[PACK_LONGEST_ENTRY], const struct pack_entry *entry);
/* From the start of a delta's inflated content. */
bool pack_read_delta_sizes(uint64_t *base, uint64_t *result, const unsigned char *bytes, size_t size);
/* Fills an empty buffer. False if the delta is malformed, is for another base, or outgrows the buffer. */
bool pack_apply_delta(struct buffer *out, const void *base, size_t base_size, const unsigned char *delta, size_t size);
