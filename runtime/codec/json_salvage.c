/* The API server stores JSON that json-c cannot read. One such object must not cost us the whole list or stream. */
#include <string.h>

#include "deployer/json.h"

#define DEEPEST_KEPT (JSON_DEEPEST - 50) /* what is kept can still be put inside something else */

static size_t token_end(const char *text, size_t start, size_t size)
{
    size_t end = start + 1;

    if (text[start] != '"')
        return end;
    while (end < size && text[end] != '"')
        end += text[end] == '\\' ? 2 : 1;
    return end < size ? end + 1 : size;
}

static void add_key(struct buffer *out, const char *token, size_t size)
{
    for (size_t at = 0, width; at < size; at += width) {
        bool is_nul = size - at >= 6 && memcmp(token + at, "\\u0000", 6) == 0;

        width = is_nul ? 6 : token[at] == '\\' && at + 1 < size ? 2 : 1;
        buffer_add(out, is_nul ? "\\ufffd" : token + at, width);
    }
}

bool json_salvage(json_object **out, const char *text, size_t size, struct failure *failure)
{
    struct buffer kept = {0};
    struct failure first;
    long depth = 0;

    if (json_parse(out, text, size, &first))
        return true;
    for (size_t start = 0, end; start < size; start = end) {
        end = token_end(text, start, size);
        bool opens = text[start] == '{' || text[start] == '[';

        if ((depth += opens) <= DEEPEST_KEPT && text[start] == '"' && end < size && text[end] == ':')
            add_key(&kept, text + start, end - start);
        else if (depth <= DEEPEST_KEPT)
            buffer_add(&kept, text + start, end - start);
        else if (opens && depth == DEEPEST_KEPT + 1)
            buffer_add_string(&kept, "null");
        depth -= text[start] == '}' || text[start] == ']';
    }
    bool parsed = json_parse(out, buffer_text(&kept), kept.size, failure);
    buffer_clear(&kept);
    return parsed;
}
