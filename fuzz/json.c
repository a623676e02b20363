/*
 * JSON that was read means the same to json-c's parser, can be written and read again, and has no more values than
 * json_fits let through.
 */
#include <ctype.h>

#include "support/harness.h"
#include "support/same.h"

#define FEW 8
#define SURELY_INT64_DIGITS 18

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

/* json-c's parser clamps long integers, garbles some surrogates and knows no byte order mark. */
static bool suits_json_c(const char *text, size_t size)
{
    for (size_t at = 0, digits = 0; at < size; at++)
        if ((digits = isdigit((unsigned char)text[at]) ? digits + 1 : 0) > SURELY_INT64_DIGITS)
            return false;
    return !memmem(text, size, "\\ud", 3) && !memmem(text, size, "\\uD", 3) && *text != '\xEF';
}

static void require_json_c_agrees(json_object *ours, const char *text, size_t size)
{
    json_tokener *tokener = json_tokener_new_ex(JSON_DEEPEST + 1);
    char *ended = mem_format("%.*s ", (int)size, text);
    json_object *theirs = json_tokener_parse_ex(tokener, ended, (int)size + 1);

    REQUIRE(json_tokener_get_error(tokener) == json_tokener_success && same(ours, theirs));
    json_object_put(theirs);
    json_tokener_free(tokener);
    free(ended);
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
    if (parsed && suits_json_c(text, size))
        require_json_c_agrees(value, text, size);
    if (json_parse_first(&first, &used, text, size, &ignored))
        REQUIRE(used > 0 && used <= size);
    json_object_put(first);
    json_object_put(value);
    return 0;
}
