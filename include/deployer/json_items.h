/* Takes the maps out of a reply such as {"items": [{...}, {...}]} while it arrives, so that it is never held whole. */
#pragma once

#include "deployer/buffer.h"

/* Zeroed at the start of a reply. The caller clears `shell`. */
struct json_items {
    struct buffer shell; /* what has been passed, with a 0 in place of each item */
    size_t scanned, start, depth;
    bool in_string, escaped, in_list, in_item;
};

/* The next whole item in `text`, valid until the next call. If there is none, it drops the text that it has used, and
 * returns NULL. */
const char *json_items_next(struct json_items *items, struct buffer *text, size_t *size);
