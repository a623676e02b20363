/* Readings of a text with an encoding undone, in which each byte knows where it came from. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uint32_t start, end;
};

/* It is never longer than its source, which must outlive it. */
struct view {
    const unsigned char *bytes;
    size_t size;
    const struct view *source; /* NULL for the text itself */
    struct span *origins;      /* for each byte, in the source */
};

/* Undoes backslash, percent and HTML escapes, however they are nested. */
struct view view_unescaped(const struct view *source);
/* Leaves out what quoting and the wrapping of lines add. */
struct view view_squeezed(const struct view *source);
/* Decodes the source's digits from the `skipped`th on, and passes over all else. Base64 may have either alphabet. */
struct view view_of_base64(const struct view *source, size_t skipped);
struct view view_of_hex(const struct view *source, size_t skipped);
/* Reads lines with an offset and bytes in hex, as xxd and hexdump -C print them. A byte's origin is all of its line
   after the offset, since the line may end with the same bytes as text. */
struct view view_of_dump(const struct view *source);
void view_free(struct view *view);

bool is_base64_digit(unsigned char byte);
