/* JSON means the same packed as it does as a tree, and a list splits alike however it arrives. */
#include "deployer/packed.h"

#include <string.h>

#include "deployer/json_items.h"
#include "support/harness.h"
#include "support/same.h"

#define SURELY_SHALLOW 150

/* NULL is also JSON's null. */
static bool read_packed(json_object **out, const char *text, size_t size, const char *omit)
{
    struct buffer packed = {0};
    struct failure failure;
    bool read = packed_from_json(&packed, text, size, omit, &failure);

    REQUIRE(packed.size == (read ? packed_size(packed_in(&packed, 0)) : 0));
    *out = read ? packed_to_json(packed_in(&packed, 0)) : NULL;
    buffer_clear(&packed);
    return read;
}

/* Only then does packing change nothing. */
static bool is_ordinary(const char *text, size_t size)
{
    size_t brackets = 0;

    for (size_t i = 0; i < size; i++)
        brackets += text[i] == '[' || text[i] == '{';
    return brackets <= SURELY_SHALLOW && !memmem(text, size, "\\u0000", 6);
}

static void require_agreement(const char *text, size_t size)
{
    struct failure failure;
    json_object *unpacked, *tree = NULL, *trimmed;
    bool read = read_packed(&unpacked, text, size, NULL);

    REQUIRE(read_packed(&trimmed, text, size, "metadata.managedFields") || !read);
    REQUIRE(!json_at(trimmed, "metadata.managedFields"));
    if (is_ordinary(text, size))
        REQUIRE(json_parse(&tree, text, size, &failure) == read && same(unpacked, tree));
    json_object_put(trimmed);
    json_object_put(tree);
    json_object_put(unpacked);
}

static struct buffer split(const char *text, size_t size, size_t piece)
{
    struct json_items items = {0};
    struct buffer arrived = {0}, story = {0};
    const char *item;
    size_t item_size;

    for (size_t at = 0; at < size; at += piece) {
        buffer_add(&arrived, text + at, size - at < piece ? size - at : piece);
        while ((item = json_items_next(&items, &arrived, &item_size))) {
            buffer_add_format(&story, "%zu:", item_size);
            buffer_add(&story, item, item_size);
        }
    }
    buffer_add(&story, buffer_text(&items.shell), items.shell.size);
    buffer_clear(&items.shell);
    buffer_clear(&arrived);
    return story;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *text = (const char *)bytes;
    struct buffer whole = split(text, size, size), in_pieces = split(text, size, 1 + size % 7);

    REQUIRE(whole.size == in_pieces.size && memcmp(whole.data, in_pieces.data, whole.size) == 0);
    buffer_clear(&whole);
    buffer_clear(&in_pieces);
    require_agreement(text, size);
    return 0;
}
