#include "binding.h"
#include "deployer/text.h"
#include "deployer/yaml.h"

/* Adds an object, or the items of a List, to `objects`. */
static bool flatten(json_object *objects, json_object *value, size_t document, struct failure *failure)
{
    const char *kind = json_string_at(value, "kind");
    json_object *items = json_at(value, "items");

    if (!json_object_is_type(value, json_type_object) || !kind || !*kind)
        return fail(failure, "Invalid", "document %zu is not a Kubernetes object: it has no kind", document);
    if (!text_equal(kind, "List"))
        json_object_array_add(objects, json_object_get(value));
    for (size_t i = 0; text_equal(kind, "List") && i < json_length(items); i++)
        if (!flatten(objects, json_object_array_get_idx(items, i), document, failure))
            return false;
    return true;
}

static json_object *parse(lua_State *L, struct failure *failure)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);

    check_optional_table(L, 2);
    enum yaml_scalars scalars = optional_flag(L, 2, "as_typed") ? YAML_AS_TYPED : YAML_RESOLVED;
    struct scratch *scratch = push_scratch(L);
    return scratch->json = yaml_parse(text, size, scalars, failure);
}

static int decode(lua_State *L)
{
    struct failure failure;
    json_object *documents = parse(L, &failure);

    if (!documents)
        return push_failure(L, &failure);
    push_json(L, documents);
    return 1;
}

static int decode_objects(lua_State *L)
{
    struct failure failure = {0};
    json_object *documents = parse(L, &failure);
    struct scratch *objects = push_scratch(L);

    objects->json = json_object_new_array();
    for (size_t i = 0; i < json_length(documents) && !failed(&failure); i++)
        flatten(objects->json, json_object_array_get_idx(documents, i), i + 1, &failure);
    if (!failed(&failure) && !json_length(objects->json))
        fail(&failure, "Empty", "the file has no objects");
    if (failed(&failure))
        return push_failure(L, &failure);
    push_json(L, objects->json);
    return 1;
}

static int encode(lua_State *L)
{
    bool has_secret;

    luaL_checkany(L, 1);
    json_object *value = to_json(L, 1, &has_secret);
    struct scratch *scratch = push_scratch(L);
    yaml_write(&scratch->buffer, value);
    if (scratch->buffer.overflowed)
        return luaL_error(L, "cannot encode a value this large");
    push_text_or_secret(L, &scratch->buffer, has_secret);
    return 1;
}

void bind_yaml(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"decode", decode}, {"objects", decode_objects}, {"encode", encode}, {NULL, NULL}};

    luaL_newlib(L, functions);
}
