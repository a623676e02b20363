/* JSON that was read can be written and read again, and has no more values than json_fits let through. */
#include "support/harness.h"
#include "support/same.h"

#define FEW 8

static size_t count_values(json_object *value)
{
    size_t count = 1;

    for (size_t i = 0; i < json_length(value); i++)
        count += count_values(json_object_array_get_idx(value, i));
    if (json_object_is_type(value, json_type_object)) {
        json_object_object_foreach (value, key, member)
            count += (key != NULL) + count_values(member);
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *text = (const char *)bytes;
    struct failure failure = {0}, ignored;
    json_object *value, *first;
    size_t used = 0;
    bool parsed = json_parse(&value, text, size, &failure);

    REQUIRE(parsed || (!value && failed(&failure)));
    REQUIRE(!json_fits(text, size, FEW, &ignored) || count_values(value) <= FEW);
    if (parsed)
        require_json_round_trip(value);
    if (json_parse_first(&first, &used, text, size, &ignored))
        REQUIRE(used > 0 && used <= size);
    json_object_put(first);
    json_object_put(value);
    return 0;
}
