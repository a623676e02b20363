#include "binding.h"

#include <math.h>
#include <string.h>

#include "deployer/secret.h"

#define SCRATCH_TYPE "deployer.scratch"

const char *check_text(lua_State *L, int index)
{
    size_t size;
    const char *text = luaL_checklstring(L, index, &size);

    luaL_argcheck(L, strlen(text) == size, index, "it contains a NUL byte");
    return text;
}

void check_optional_table(lua_State *L, int index)
{
    if (!lua_isnoneornil(L, index))
        luaL_checktype(L, index, LUA_TTABLE);
    lua_settop(L, index);
}

int push_field(lua_State *L, int table, const char *name)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (lua_istable(L, table)) {
        if (lua_getfield(L, table, name) != LUA_TLIGHTUSERDATA)
            return lua_type(L, -1);
        lua_pop(L, 1);
    }
    lua_pushnil(L);
    return LUA_TNIL;
}

static const char *whole_text(lua_State *L, const char *name)
{
    size_t size = 0;
    const char *text = to_bytes(L, -1, &size);

    if (text && strlen(text) != size)
        luaL_error(L, "%s contains a NUL byte", name);
    return text;
}

const char *optional_text(lua_State *L, int table, const char *name)
{
    int type = push_field(L, table, name);

    if (type != LUA_TNIL && type != LUA_TSTRING)
        luaL_error(L, "%s must be a string, not a %s", name, is_secret(L, -1) ? "secret" : lua_typename(L, type));
    return whole_text(L, name);
}

const char *required_text(lua_State *L, int table, const char *name)
{
    const char *text = optional_text(L, table, name);

    if (!text)
        luaL_error(L, "%s is missing", name);
    return text;
}

static const char *reveal_top(lua_State *L, const char *name)
{
    const char *text = whole_text(L, name);

    if (is_secret(L, -1))
        secret_remember(text, strlen(text));
    return text;
}

const char *optional_secret(lua_State *L, int table, const char *name)
{
    int type = push_field(L, table, name);

    if (type != LUA_TNIL && type != LUA_TSTRING && !is_secret(L, -1))
        luaL_error(L, "%s must be a string or a secret, not a %s", name, lua_typename(L, type));
    return reveal_top(L, name);
}

double optional_number(lua_State *L, int table, const char *name, double fallback)
{
    int type = push_field(L, table, name);
    double number = type == LUA_TNIL ? fallback : lua_tonumber(L, -1);

    if (type != LUA_TNIL && (type != LUA_TNUMBER || isnan(number) || number < 0))
        luaL_error(L, "%s must be a number that is not negative", name);
    lua_pop(L, 1);
    return number;
}

bool optional_flag(lua_State *L, int table, const char *name)
{
    push_field(L, table, name);
    bool flag = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}

json_object *check_paths(lua_State *L, int table, const char *name)
{
    if (push_field(L, table, name) == LUA_TNIL)
        return NULL;
    json_object *paths = to_json(L, -1, NULL);
    bool valid = json_object_is_type(paths, json_type_array) || strcmp(json_text(paths), "{}") == 0;
    for (size_t i = 0; i < json_length(paths); i++)
        valid &= json_object_is_type(json_object_array_get_idx(paths, i), json_type_string);
    if (!valid)
        luaL_error(L, "%s must be a list of paths such as \"status.phase\"", name);
    return paths;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char **push_pairs(lua_State *L, int table, bool reveal)
{
    size_t count = 0;

    table = lua_absindex(L, table);
    if (!lua_isnoneornil(L, table) && !lua_istable(L, table))
        luaL_error(L, "expected a table of names and values, not a %s", luaL_typename(L, table));
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_newtable(L); /* keeps the text alive */
    int texts = lua_gettop(L);
    for (lua_pushnil(L); lua_istable(L, table) && lua_next(L, table); lua_settop(L, texts + 1)) {
        if (lua_type(L, -2) != LUA_TSTRING)
            luaL_error(L, "a name must be a string, not a %s", luaL_typename(L, -2));
        if (!(reveal && is_secret(L, -1)))
            luaL_tolstring(L, -1, NULL);
        lua_rawseti(L, texts, (lua_Integer)count + 2);
        lua_pushvalue(L, texts + 1);
        lua_rawseti(L, texts, (lua_Integer)count + 1);
        count += 2;
    }
    lua_settop(L, texts);
    const char **pairs = lua_newuserdatauv(L, (count + 1) * sizeof(char *), 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, texts, (lua_Integer)i + 1);
        pairs[i] = reveal && i % 2 ? reveal_top(L, pairs[i - 1]) : lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    pairs[count] = NULL;
    qsort(pairs, count / 2, 2 * sizeof(char *), compare_names);
    return pairs;
}

static int clear_scratch(lua_State *L)
{
    struct scratch *scratch = lua_touserdata(L, 1);

    buffer_clear(&scratch->buffer);
    map_clear(&scratch->map, NULL);
    json_object_put(scratch->json);
    free(scratch->block);
    *scratch = (struct scratch){0};
    return 0;
}

struct scratch *push_scratch(lua_State *L)
{
    static const luaL_Reg methods[] = {{"__close", clear_scratch}, {"__gc", clear_scratch}, {NULL, NULL}};

    luaL_checkstack(L, LUA_MINSTACK, NULL);
    struct scratch *scratch = lua_newuserdatauv(L, sizeof *scratch, 0);
    *scratch = (struct scratch){.buffer.limit = 64 * MIB};
    if (luaL_newmetatable(L, SCRATCH_TYPE))
        luaL_setfuncs(L, methods, 0);
    lua_setmetatable(L, -2);
    lua_toclose(L, -1);
    return scratch;
}

void set_text(lua_State *L, const char *name, const char *text)
{
    lua_pushstring(L, text);
    lua_setfield(L, -2, name);
}

int push_failure(lua_State *L, const struct failure *failure)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_pushnil(L);
    lua_createtable(L, 0, 5);
    set_text(L, "kind", failure->kind);
    set_text(L, "message", failure->message);
    lua_pushboolean(L, failure->retryable);
    lua_setfield(L, -2, "retryable");
    if (failure->status) {
        lua_pushinteger(L, failure->status);
        lua_setfield(L, -2, "status");
    }
    if (failure->after > 0) {
        lua_pushnumber(L, failure->after);
        lua_setfield(L, -2, "after");
    }
    return 2;
}

bool is_failure(lua_State *L, int index)
{
    return !lua_toboolean(L, index) && lua_istable(L, index + 1);
}

static json_object *plain_value(lua_State *L, int index)
{
    switch (lua_type(L, index)) {
    case LUA_TSTRING:
        return json_object_new_string(lua_tostring(L, index));
    case LUA_TBOOLEAN:
        return json_object_new_boolean(lua_toboolean(L, index));
    case LUA_TNUMBER:
        return lua_isinteger(L, index) ? json_object_new_int64(lua_tointeger(L, index))
                                       : json_object_new_double(lua_tonumber(L, index));
    default:
        return NULL;
    }
}

json_object *keep_failure(lua_State *L, int index)
{
    index = lua_absindex(L, index);
    luaL_checkstack(L, 2, NULL);
    json_object *kept = json_object_new_object();
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        json_object *value = lua_type(L, -2) == LUA_TSTRING ? plain_value(L, -1) : NULL;

        if (value)
            json_object_object_add(kept, lua_tostring(L, -2), value);
    }
    return kept;
}
