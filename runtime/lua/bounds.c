/* No hook fires inside a C function, so the library calls that could run for ever check their size first. */
#include <string.h>

#include "binding.h"
#include "pattern.h"
#include "sandbox.h"

#define MOST_ITEMS 4000000

/* Each has the original as its upvalue, and runs it in the same frame so that its messages stay as they are. */
static int call_original(lua_State *L)
{
    return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

static size_t start_offset(lua_State *L, int index, size_t size)
{
    lua_Integer start = luaL_optinteger(L, index, 1);

    if (start > 0)
        return (size_t)start - 1;
    return start == 0 || start < -(lua_Integer)size ? 0 : size + (size_t)start;
}

static int match_within_bounds(lua_State *L, enum pattern_use use)
{
    size_t size, pattern_size;
    const char *subject = luaL_checklstring(L, 1, &size), *pattern = luaL_checklstring(L, 2, &pattern_size);
    size_t start = use == PATTERN_REPLACE ? 0 : start_offset(L, 3, size);

    if (task_vm() && !pattern_is_affordable(subject, size, start, pattern, pattern_size, use))
        return luaL_error(L, "this pattern would take too long on this text; anchor it, or avoid `.-` and `.*`");
    return call_original(L);
}

static int bounded_match(lua_State *L)
{
    return match_within_bounds(L, PATTERN_FIRST);
}

static int bounded_gsub(lua_State *L)
{
    return match_within_bounds(L, PATTERN_REPLACE);
}

static int bounded_gmatch(lua_State *L)
{
    return match_within_bounds(L, PATTERN_EACH);
}

static bool has_specials(const char *pattern, size_t size)
{
    while (size--)
        if (pattern[size] && strchr("^$*+?.([%-", pattern[size]))
            return true;
    return false;
}

/* Lua's own plain search can take the product of the two lengths. */
static int bounded_find(lua_State *L)
{
    size_t size, wanted_size;
    const char *subject = luaL_checklstring(L, 1, &size), *wanted = luaL_checklstring(L, 2, &wanted_size);
    size_t start = start_offset(L, 3, size);

    if (!lua_toboolean(L, 4) && has_specials(wanted, wanted_size))
        return bounded_match(L);
    const char *found = start <= size ? memmem(subject + start, size - start, wanted, wanted_size) : NULL;
    if (!found) {
        luaL_pushfail(L);
        return 1;
    }
    lua_pushinteger(L, found - subject + 1);
    lua_pushinteger(L, found - subject + (lua_Integer)wanted_size);
    return 2;
}

/* The limit on memory stops any repetition but that of nothing. */
static int bounded_rep(lua_State *L)
{
    size_t size, separator_size;

    luaL_checklstring(L, 1, &size);
    luaL_checkinteger(L, 2);
    luaL_optlstring(L, 3, "", &separator_size);
    if (size || separator_size)
        return call_original(L);
    lua_pushliteral(L, "");
    return 1;
}

static int within_items(lua_State *L, double count)
{
    return task_vm() && count > MOST_ITEMS ? luaL_error(L, "a list has at most %d items", MOST_ITEMS)
                                           : call_original(L);
}

static int bounded_move(lua_State *L)
{
    return within_items(L, (double)luaL_checkinteger(L, 3) - (double)luaL_checkinteger(L, 2));
}

/* A length is only a claim: __len, or a few well-placed keys, can make it huge. */
static int bounded_by_length(lua_State *L)
{
    return within_items(L, lua_istable(L, 1) ? (double)luaL_len(L, 1) : 0);
}

static void wrap(lua_State *L, const char *library, const luaL_Reg *functions)
{
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_getfield(L, -1, library);
    for (; functions->name; functions++) {
        lua_getfield(L, -1, functions->name);
        lua_pushcclosure(L, functions->func, 1);
        lua_setfield(L, -2, functions->name);
    }
    lua_pop(L, 2);
}

void sandbox_bound_libraries(lua_State *L)
{
    static const luaL_Reg string[] = {{"find", bounded_find},   {"gmatch", bounded_gmatch}, {"gsub", bounded_gsub},
                                      {"match", bounded_match}, {"rep", bounded_rep},       {NULL, NULL}};
    static const luaL_Reg table[] = {{"insert", bounded_by_length},
                                     {"move", bounded_move},
                                     {"remove", bounded_by_length},
                                     {"sort", bounded_by_length},
                                     {NULL, NULL}};

    wrap(L, "string", string);
    wrap(L, "table", table);
}
