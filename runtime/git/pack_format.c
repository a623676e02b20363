#include "pack_format.h"

#include <string.h>

#define MORE 0x80U /* in each byte of a number but the last */
#define DIGIT 0x7FU
#define MOST_DIGITS 8
#define COPY 0x80U             /* in a delta's instruction; any other is the length of the text that follows */
#define UNSTATED_COPY 0x10000U /* the length that a copy of 0 bytes stands for */

struct cursor {
    const unsigned char *at, *end;
};

/* The lowest digit comes first. */
static bool read_size(uint64_t *size, struct cursor *cursor)
{
    *size = 0;
    for (int digit = 0; digit < MOST_DIGITS && cursor->at < cursor->end; digit++) {
        *size |= (uint64_t)(*cursor->at & DIGIT) << 7 * digit;
        if (!(*cursor->at++ & MORE))
            return true;
    }
    return false;
}

/* The highest digit comes first, and all but the last are written one too low. */
static bool read_distance(uint64_t *distance, struct cursor *cursor)
{
    *distance = 0;
    for (int digit = 0; digit < MOST_DIGITS && cursor->at < cursor->end; digit++) {
        *distance = *distance << 7 | (*cursor->at & DIGIT);
        if (!(*cursor->at++ & MORE))
            return true;
        ++*distance;
    }
    return false;
}

static unsigned char *write_distance(unsigned char *out, uint64_t distance, unsigned more)
{
    if (distance > DIGIT)
        out = write_distance(out, (distance >> 7) - 1, MORE);
    *out = (unsigned char)((distance & DIGIT) | more);
    return out + 1;
}

bool pack_read_header(uint32_t *objects, const unsigned char bytes[PACK_HEADER_SIZE])
{
    *objects = (uint32_t)bytes[8] << 24 | (uint32_t)bytes[9] << 16 | (uint32_t)bytes[10] << 8 | bytes[11];
    return memcmp(bytes, "PACK", 4) == 0;
}

size_t pack_read_entry(struct pack_entry *entry, const unsigned char *bytes, size_t size)
{
    if (!size)
        return 0;
    struct cursor cursor = {bytes + 1, bytes + size};
    *entry = (struct pack_entry){.type = (git_object_t)(*bytes >> 4 & 7)};
    if (!*git_object_type2string(entry->type) || (*bytes & MORE && !read_size(&entry->size, &cursor)))
        return 0;
    entry->size = entry->size << 4 | (*bytes & 0xFU);
    if (entry->type == GIT_OBJECT_OFS_DELTA && !read_distance(&entry->distance, &cursor))
        return 0;
    if (entry->type == GIT_OBJECT_REF_DELTA) {
        if (cursor.end - cursor.at < GIT_OID_RAWSZ)
            return 0;
        memcpy(entry->base_id, cursor.at, GIT_OID_RAWSZ);
        cursor.at += GIT_OID_RAWSZ;
    }
    return (size_t)(cursor.at - bytes);
}

size_t pack_write_entry(unsigned char out[PACK_LONGEST_ENTRY], const struct pack_entry *entry)
{
    unsigned char *at = out;

    *at = (unsigned char)((unsigned)entry->type << 4 | (entry->size & 0xFU));
    for (uint64_t rest = entry->size >> 4; rest; rest >>= 7) {
        *at++ |= MORE;
        *at = rest & DIGIT;
    }
    at++;
    if (entry->type == GIT_OBJECT_OFS_DELTA)
        at = write_distance(at, entry->distance, 0);
    if (entry->type == GIT_OBJECT_REF_DELTA)
        at = mempcpy(at, entry->base_id, GIT_OID_RAWSZ);
    return (size_t)(at - out);
}

bool pack_read_delta_sizes(uint64_t *base, uint64_t *result, const unsigned char *bytes, size_t size)
{
    struct cursor cursor = {bytes, bytes + size};

    return read_size(base, &cursor) && read_size(result, &cursor);
}

/* The low bits of a copy instruction say which bytes follow: four of the offset, and then three of the length. */
static bool apply_copy(struct buffer *out, const char *base, size_t base_size, unsigned instruction,
                       struct cursor *cursor)
{
    uint64_t both = 0;

    for (int byte = 0; byte < 7; byte++) {
        if (!(instruction >> byte & 1))
            continue;
        if (cursor->at == cursor->end)
            return false;
        both |= (uint64_t)*cursor->at++ << 8 * byte;
    }
    uint64_t offset = both & UINT32_MAX, length = both >> 32 ? both >> 32 : UNSTATED_COPY;
    return offset + length <= base_size && buffer_add(out, base + offset, length);
}

static bool apply_text(struct buffer *out, size_t length, struct cursor *cursor)
{
    if (!length || length > (size_t)(cursor->end - cursor->at))
        return false;
    cursor->at += length;
    return buffer_add(out, cursor->at - length, length);
}

bool pack_apply_delta(struct buffer *out, const void *base, size_t base_size, const unsigned char *delta, size_t size)
{
    struct cursor cursor = {delta, delta + size};
    uint64_t stated_base, stated_result;

    if (!read_size(&stated_base, &cursor) || !read_size(&stated_result, &cursor) || stated_base != base_size)
        return false;
    while (cursor.at < cursor.end) {
        unsigned instruction = *cursor.at++;

        if (!(instruction & COPY ? apply_copy(out, base, base_size, instruction, &cursor)
                                 : apply_text(out, instruction, &cursor)))
            return false;
    }
    return out->size == stated_result;
}
