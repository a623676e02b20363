/* Whether two JSON values mean the same. */
#pragma once

#include <string.h>

#include "deployer/json.h"
#include "harness.h"

static inline bool is_number(json_object *value)
{
    return json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
}

/* Like json_object_equal, but 1.0 is 1, as it is to Kubernetes. */
static inline bool same(json_object *a, json_object *b)
{
    if (is_number(a) && is_number(b) && json_object_get_type(a) != json_object_get_type(b))
        return json_object_get_double(a) == json_object_get_double(b);
    if (json_object_is_type(a, json_type_array) && json_object_is_type(b, json_type_array)) {
        for (size_t i = 0; i < json_length(a); i++)
            if (!same(json_object_array_get_idx(a, i), json_object_array_get_idx(b, i)))
                return false;
        return json_length(a) == json_length(b);
    }
    if (!json_object_is_type(a, json_type_object) || !json_object_is_type(b, json_type_object))
        return json_object_equal(a, b);
    json_object_object_foreach (a, key, member) {
        json_object *other;

        if (!json_object_object_get_ex(b, key, &other) || !same(member, other))
            return false;
    }
    return json_object_object_length(a) == json_object_object_length(b);
}

static inline void require_json_round_trip(json_object *value)
{
    const char *text = json_text(value);
    struct failure failure;
    json_object *again;

    REQUIRE(json_parse(&again, text, strlen(text), &failure));
    REQUIRE(same(value, again));
    json_object_put(again);
}
