#include "deployer/json_items.h"

#define LIST_DEPTH 2

/* Notes one byte. True if it is a bracket. */
static bool is_bracket(struct json_items *items, char byte)
{
    if (items->in_string) {
        items->in_string = items->escaped || byte != '"';
        items->escaped = !items->escaped && byte == '\\';
        return false;
    }
    items->in_string = byte == '"';
    return byte == '{' || byte == '}' || byte == '[' || byte == ']';
}

static void pass_to_shell(struct json_items *items, const struct buffer *text, size_t end)
{
    buffer_add(&items->shell, buffer_text(text) + items->start, end - items->start);
    items->start = end;
}

const char *json_items_next(struct json_items *items, struct buffer *text, size_t *size)
{
    const char *bytes = buffer_text(text);

    for (size_t at = items->scanned, end = text->size; at < end; at++) {
        if (!is_bracket(items, bytes[at]))
            continue;
        if (bytes[at] == '{' || bytes[at] == '[') {
            if (++items->depth == LIST_DEPTH) {
                items->in_list = bytes[at] == '[';
            } else if (items->depth == LIST_DEPTH + 1 && items->in_list) {
                pass_to_shell(items, text, at);
                items->in_item = true;
            }
        } else if (items->depth && --items->depth == LIST_DEPTH && items->in_item) {
            const char *item = bytes + items->start;

            *size = at + 1 - items->start;
            items->scanned = items->start = at + 1;
            items->in_item = false;
            buffer_add_string(&items->shell, "0");
            return item;
        }
    }
    if (!items->in_item)
        pass_to_shell(items, text, text->size);
    buffer_drop_front(text, items->start);
    items->start = 0;
    items->scanned = text->size;
    return NULL;
}
