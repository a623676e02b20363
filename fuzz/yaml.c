/* Each document that was read means the same once it is written as YAML, or as JSON, and read again. */
#include "deployer/yaml.h"

#include "support/harness.h"
#include "support/same.h"

static void require_yaml_round_trip(json_object *document)
{
    struct buffer text = {0};
    struct failure failure;

    yaml_write(&text, document);
    json_object *again = yaml_parse(buffer_text(&text), text.size, YAML_RESOLVED, &failure);
    REQUIRE(json_length(again) == 1);
    REQUIRE(same(document, json_object_array_get_idx(again, 0)));
    json_object_put(again);
    buffer_clear(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    for (enum yaml_scalars scalars = YAML_RESOLVED; scalars <= YAML_AS_TYPED; scalars++) {
        struct failure failure = {0};
        json_object *documents = yaml_parse((const char *)bytes, size, scalars, &failure);

        REQUIRE(documents || failed(&failure));
        for (size_t i = 0; i < json_length(documents); i++) {
            require_yaml_round_trip(json_object_array_get_idx(documents, i));
            require_json_round_trip(json_object_array_get_idx(documents, i));
        }
        json_object_put(documents);
    }
    return 0;
}
