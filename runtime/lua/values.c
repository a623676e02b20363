/* Lua values to and from JSON, with nothing lost: [] stays apart from {}, and integers stay whole. */
#include <math.h>
#include <string.h>

#include "binding.h"
#include "deployer/text.h"

#define ARRAY_TYPE "deployer.array"

struct encoder {
    struct buffer *out;
    bool has_secret;
};

struct key {
    const char *text;
    size_t size;
};

void mark_array(lua_State *L, int index)
{
    index = lua_absindex(L, index);
    if (luaL_newmetatable(L, ARRAY_TYPE))
        set_text(L, "__metatable", "array"); /* policy could give it a finalizer */
    lua_setmetatable(L, index);
}

void push_array(lua_State *L, size_t size)
{
    lua_createtable(L, (int)size, 0);
    mark_array(L, -1);
}

bool is_array(lua_State *L, int index)
{
    if (!lua_istable(L, index))
        return false;
    if (lua_rawlen(L, index) > 0)
        return true;
    if (!lua_getmetatable(L, index))
        return false;
    luaL_getmetatable(L, ARRAY_TYPE);
    bool marked = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
    return marked;
}

void copy_top(lua_State *L, int levels)
{
    int count = 0;

    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        count++;
    lua_createtable(L, 0, count); /* growing it would cost more than the rest */
    for (lua_pushnil(L); lua_next(L, -3);) {
        if (levels > 1 && lua_istable(L, -1))
            copy_top(L, levels - 1);
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, -4);
    }
    lua_remove(L, -2);
}

void push_json(lua_State *L, json_object *value)
{
    luaL_checkstack(L, 6, NULL);
    switch (json_object_get_type(value)) {
    case json_type_null:
        lua_pushlightuserdata(L, NULL);
        break;
    case json_type_boolean:
        lua_pushboolean(L, json_object_get_boolean(value));
        break;
    case json_type_int:
        lua_pushinteger(L, json_object_get_int64(value));
        break;
    case json_type_double:
        lua_pushnumber(L, json_object_get_double(value));
        break;
    case json_type_string:
        lua_pushlstring(L, json_object_get_string(value), (size_t)json_object_get_string_len(value));
        break;
    case json_type_array:
        push_array(L, json_length(value));
        for (size_t i = 0; i < json_length(value); i++) {
            push_json(L, json_object_array_get_idx(value, i));
            lua_rawseti(L, -2, (lua_Integer)i + 1);
        }
        break;
    case json_type_object:
        lua_createtable(L, 0, json_object_object_length(value));
        json_object_object_foreach (value, key, member) {
            push_json(L, member);
            lua_setfield(L, -2, key);
        }
        break;
    }
}

static void push_members(lua_State *L, const struct packed *container)
{
    lua_Integer count = 0;

    luaL_checkstack(L, 6, NULL);
    if (packed_type(container) == PACKED_ARRAY)
        push_array(L, packed_count(container));
    else
        lua_createtable(L, 0, (int)packed_count(container));
    PACKED_EACH (member, container) {
        push_packed(L, member.value);
        if (member.key)
            lua_setfield(L, -2, member.key);
        else
            lua_rawseti(L, -2, ++count);
    }
}

void push_packed(lua_State *L, const struct packed *value)
{
    size_t size = 0;
    const char *text = packed_string(value, &size);
    enum packed_type type = packed_type(value);

    if (text)
        lua_pushlstring(L, text, size);
    else if (type == PACKED_ARRAY || type == PACKED_OBJECT)
        push_members(L, value);
    else if (type == PACKED_INTEGER)
        lua_pushinteger(L, packed_integer(value));
    else if (type == PACKED_DOUBLE)
        lua_pushnumber(L, packed_double(value));
    else if (type == PACKED_NULL)
        lua_pushlightuserdata(L, NULL);
    else
        lua_pushboolean(L, type == PACKED_TRUE);
}

static void encode_value(struct encoder *encoder, lua_State *L, int depth);

static size_t count_keys(lua_State *L)
{
    size_t count = 0;

    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        count++;
    return count;
}

static void encode_array(struct encoder *encoder, lua_State *L, int depth)
{
    size_t count = count_keys(L);

    buffer_add_string(encoder->out, "[");
    for (size_t i = 1; i <= count; i++) {
        if (lua_rawgeti(L, -1, (lua_Integer)i) == LUA_TNIL)
            luaL_error(L, "cannot encode a list that has gaps or named fields");
        buffer_add(encoder->out, ",", i > 1);
        encode_value(encoder, L, depth + 1);
    }
    buffer_add_string(encoder->out, "]");
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct key *)a)->text, ((const struct key *)b)->text);
}

/* In the order of the keys, so that equal values give equal bytes. */
static void encode_object(struct encoder *encoder, lua_State *L, int depth)
{
    size_t count = count_keys(L), found = 0;
    struct key *keys = lua_newuserdatauv(L, count * sizeof *keys, 0);

    for (lua_pushnil(L); lua_next(L, -3); lua_pop(L, 1), found++) {
        if (lua_type(L, -2) != LUA_TSTRING)
            luaL_error(L, "cannot encode a map with a %s as a key", luaL_typename(L, -2));
        keys[found].text = lua_tolstring(L, -2, &keys[found].size);
    }
    qsort(keys, found, sizeof *keys, compare_keys);
    buffer_add_string(encoder->out, "{");
    for (size_t i = 0; i < found; i++) {
        buffer_add(encoder->out, ",", i > 0);
        text_add_quoted(encoder->out, keys[i].text, keys[i].size);
        buffer_add_string(encoder->out, ":");
        lua_pushlstring(L, keys[i].text, keys[i].size);
        lua_rawget(L, -3);
        encode_value(encoder, L, depth + 1);
    }
    buffer_add_string(encoder->out, "}");
    lua_pop(L, 1);
}

/* Encodes and pops the value on top of the stack. */
static void encode_value(struct encoder *encoder, lua_State *L, int depth)
{
    size_t size;
    const char *text = to_bytes(L, -1, &size);

    luaL_checkstack(L, 6, NULL);
    if (text) {
        encoder->has_secret |= is_secret(L, -1);
        text_add_quoted(encoder->out, text, size);
    } else if (lua_istable(L, -1)) {
        if (depth >= JSON_DEEPEST)
            luaL_error(L, "cannot encode a table that contains itself or is nested more than %d levels deep",
                       JSON_DEEPEST);
        (is_array(L, -1) ? encode_array : encode_object)(encoder, L, depth);
    } else if (lua_isinteger(L, -1)) {
        buffer_add_format(encoder->out, "%lld", (long long)lua_tointeger(L, -1));
    } else if (lua_isnumber(L, -1) && isfinite(lua_tonumber(L, -1))) {
        text_add_number(encoder->out, lua_tonumber(L, -1));
    } else if (lua_isboolean(L, -1)) {
        buffer_add_string(encoder->out, lua_toboolean(L, -1) ? "true" : "false");
    } else if (lua_isnil(L, -1) || lua_islightuserdata(L, -1)) {
        buffer_add_string(encoder->out, "null");
    } else {
        luaL_error(L, "cannot encode %s",
                   lua_isnumber(L, -1) ? "infinity or NaN" : lua_pushfstring(L, "a %s", luaL_typename(L, -1)));
    }
    if (encoder->out->overflowed)
        luaL_error(L, "cannot encode a value this large");
    lua_pop(L, 1);
}

bool encode_json(struct buffer *out, lua_State *L, int index)
{
    struct encoder encoder = {.out = out};

    lua_pushvalue(L, index);
    encode_value(&encoder, L, 0);
    return encoder.has_secret;
}

json_object *to_json(lua_State *L, int index, bool *has_secret)
{
    struct failure failure;

    index = lua_absindex(L, index);
    struct scratch *scratch = push_scratch(L);
    bool revealed = encode_json(&scratch->buffer, L, index);
    if (has_secret)
        *has_secret = revealed;
    if (!json_parse(&scratch->json, scratch->buffer.data, scratch->buffer.size, &failure))
        luaL_error(L, "%s", failure.message);
    return scratch->json;
}
