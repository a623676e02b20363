#include <string.h>

#include "binding.h"
#include "deployer/json_reader.h"

/* Any push may raise, so the scratch is kept as the owner of the reader's buffer. */
struct decoder {
    struct json_reader reader;
    struct scratch *scratch;
};

static void push_next(lua_State *L, struct decoder *decoder, int depth);

static void push_container(lua_State *L, struct decoder *decoder, enum json_token token, int depth)
{
    struct json_reader *reader = &decoder->reader;

    luaL_checkstack(L, 6, NULL);
    if (token == JSON_ARRAY)
        push_array(L, 0);
    else
        lua_newtable(L);
    if (depth > JSON_DEEPEST)
        json_refuse(reader, JSON_TOO_DEEP);
    for (lua_Integer index = 1; json_read_member(reader, token); index++) {
        decoder->scratch->buffer = reader->spelt;
        if (token == JSON_ARRAY) {
            lua_pushinteger(L, index);
        } else if (memchr(reader->text, '\0', reader->size)) {
            json_refuse(reader, JSON_NUL_IN_KEY);
            break;
        } else {
            lua_pushlstring(L, reader->text, reader->size);
        }
        push_next(L, decoder, depth);
        lua_rawset(L, -3);
    }
    decoder->scratch->buffer = reader->spelt;
}

/* With no tree in between, which would take twice the memory of the tables and most of the time. */
static void push_next(lua_State *L, struct decoder *decoder, int depth)
{
    struct json_reader *reader = &decoder->reader;
    enum json_token token = json_read_value(reader);

    decoder->scratch->buffer = reader->spelt;
    if (token == JSON_STRING)
        lua_pushlstring(L, reader->text, reader->size);
    else if (token == JSON_INTEGER)
        lua_pushinteger(L, reader->integer);
    else if (token == JSON_DOUBLE)
        lua_pushnumber(L, reader->number);
    else if (token == JSON_TRUE || token == JSON_FALSE)
        lua_pushboolean(L, token == JSON_TRUE);
    else if (token == JSON_ARRAY || token == JSON_OBJECT)
        push_container(L, decoder, token, depth + 1);
    else
        lua_pushlightuserdata(L, NULL);
}

static int decode(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    struct scratch *scratch = push_scratch(L);
    struct failure failure;

    if (!json_fits(text, size, JSON_MOST_VALUES, &failure))
        return push_failure(L, &failure);
    struct decoder decoder = {json_reader_open(text, size), scratch};
    push_next(L, &decoder, 0);
    scratch->buffer = (struct buffer){0};
    return json_reader_close(&decoder.reader, NULL, &failure) ? 1 : push_failure(L, &failure);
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
