/* JSON text to the packed form in one pass, with no tree in between. */
#include <string.h>

#include "deployer/json_reader.h"
#include "deployer/packed.h"

#define DEEPEST_KEPT (JSON_DEEPEST - 50) /* what is kept can still be put inside something else */

static void pack_value(struct buffer *out, struct json_reader *reader, int depth, const char *omit);

/* Keys are handed out as C strings, so a NUL in one becomes U+FFFD. */
static void pack_key(struct buffer *out, const char *key, size_t size)
{
    struct buffer replaced = {0};

    if (!memchr(key, '\0', size)) {
        packed_add_key(out, key, size);
        return;
    }
    for (size_t i = 0; i < size; i++)
        buffer_add(&replaced, key[i] ? &key[i] : "\xEF\xBF\xBD", key[i] ? 1 : 3);
    packed_add_key(out, replaced.data, replaced.size);
    buffer_clear(&replaced);
}

static void pack_field(struct buffer *out, struct json_reader *reader, int depth, const char *omit)
{
    size_t size = reader->size;
    const char *rest = omit && strnlen(omit, size) == size && !memcmp(omit, reader->text, size) ? omit + size : NULL;

    if (!rest || *rest) {
        pack_key(out, reader->text, size);
        pack_value(out, reader, depth, rest && *rest == '.' ? rest + 1 : NULL);
    } else if (json_read_value(reader) >= JSON_ARRAY) {
        json_skip_container(reader);
    }
}

static void pack_value(struct buffer *out, struct json_reader *reader, int depth, const char *omit)
{
    enum json_token token = json_read_value(reader);

    if (token == JSON_STRING) {
        packed_add_string(out, reader->text, reader->size);
    } else if (token == JSON_INTEGER) {
        packed_add_integer(out, reader->integer);
    } else if (token == JSON_DOUBLE) {
        packed_add_double(out, reader->number);
    } else if (token < JSON_ARRAY) {
        packed_add_constant(out, token == JSON_TRUE ? PACKED_TRUE : token == JSON_FALSE ? PACKED_FALSE : PACKED_NULL);
    } else if (depth >= DEEPEST_KEPT) {
        packed_add_constant(out, PACKED_NULL);
        json_skip_container(reader);
    } else {
        size_t opened = packed_open(out, token == JSON_OBJECT ? PACKED_OBJECT : PACKED_ARRAY);

        while (json_read_member(reader, token))
            (token == JSON_OBJECT ? pack_field : pack_value)(out, reader, depth + 1, omit);
        packed_close(out, opened);
    }
}

bool packed_from_json(struct buffer *out, const char *text, size_t size, const char *omit, struct failure *failure)
{
    struct json_reader reader = json_reader_open(text, size);
    size_t before = out->size;

    pack_value(out, &reader, 0, omit);
    if (json_reader_close(&reader, NULL, failure) &&
        (!out->overflowed || fail(failure, "TooLarge", "the JSON is too large")))
        return true;
    out->size = before;
    return false;
}
