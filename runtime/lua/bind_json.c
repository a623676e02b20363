#include "binding.h"

static int decode(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    struct scratch *scratch = push_scratch(L);
    struct failure failure;

    if (!json_fits(text, size, JSON_MOST_VALUES, &failure) || !json_parse(&scratch->json, text, size, &failure))
        return push_failure(L, &failure);
    push_json(L, scratch->json);
    return 1;
}

static int encode(lua_State *L)
{
    luaL_checkany(L, 1);
    struct scratch *scratch = push_scratch(L);
    push_text_or_secret(L, &scratch->buffer, encode_json(&scratch->buffer, L, 1));
    return 1;
}

/* (text, first, least) */
static int span(lua_State *L)
{
    size_t size, depth = 0;
    const char *text = luaL_checklstring(L, 1, &size);
    lua_Integer first = luaL_checkinteger(L, 2), least = luaL_checkinteger(L, 3);
    bool in_string = false;

    luaL_argcheck(L, first >= 1, 2, "positions start at 1");
    size_t start = (lua_Unsigned)first - 1 < size ? (size_t)first - 1 : size, at = start;
    while (at < size) {
        char byte = text[at];
        bool ends_value = in_string ? byte == '"' : byte == '}' || byte == ']';

        if (ends_value && !in_string && depth-- == 0)
            break;
        depth += !in_string && (byte == '{' || byte == '[');
        at += in_string && byte == '\\' && at + 1 < size ? 2 : 1;
        in_string ^= byte == '"';
        if (ends_value && depth == 0 && (lua_Integer)(at - start) >= least)
            break;
    }
    lua_pushinteger(L, (lua_Integer)at);
    return 1;
}

static int array(lua_State *L)
{
    check_optional_table(L, 1);
    if (lua_isnil(L, 1))
        push_array(L, 0);
    else if (!lua_getmetatable(L, 1))
        mark_array(L, 1);
    else if (is_array(L, 1))
        lua_pop(L, 1);
    else
        return luaL_argerror(L, 1, "it has a metatable");
    return 1;
}

static int check_array(lua_State *L)
{
    lua_pushboolean(L, is_array(L, 1));
    return 1;
}

void bind_json(lua_State *L)
{
    static const luaL_Reg functions[] = {{"array", array},          {"decode", decode}, {"encode", encode},
                                         {"is_array", check_array}, {"span", span},     {NULL, NULL}};

    luaL_newlib(L, functions);
    lua_pushlightuserdata(L, NULL);
    lua_setfield(L, -2, "null");
}
