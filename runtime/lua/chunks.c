#include "chunks.h"

#include <lauxlib.h>

#define CHUNKS_KEY "deployer.chunks"

void chunks_share(lua_State *L)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, CHUNKS_KEY);
    lua_pop(L, 1);
}

/* Pushes the table of chunks, and the file's key in it: the address of its path. False if the file is not shared. */
static bool push_entry(lua_State *L, int file)
{
    bool is_shared = lua_getfield(L, LUA_REGISTRYINDEX, CHUNKS_KEY) == LUA_TTABLE;

    return lua_rawgeti(L, file, 2) == LUA_TLIGHTUSERDATA && is_shared;
}

/* Gives the function on top of the stack an _ENV of its own. The functions that it has made keep the old one. */
static void renew_environment(lua_State *L)
{
    if (luaL_loadstring(L, "") != LUA_OK)
        lua_error(L);
    lua_upvaluejoin(L, -2, 1, -1, 1);
    lua_pop(L, 1);
}

static bool push_chunk(lua_State *L, int file)
{
    int top = lua_gettop(L);

    if (!push_entry(L, file) || lua_rawget(L, -2) != LUA_TFUNCTION) {
        lua_settop(L, top);
        return false;
    }
    lua_remove(L, -2);
    renew_environment(L);
    return true;
}

bool chunks_push(lua_State *L, int file, int environment)
{
    if (!push_chunk(L, file))
        return false;
    lua_pushvalue(L, environment);
    lua_setupvalue(L, -2, 1);
    return true;
}

void chunks_release(lua_State *L, int file)
{
    if (push_chunk(L, file))
        lua_pop(L, 1);
}

bool chunks_keep(lua_State *L, int file)
{
    int chunk = lua_gettop(L);

    if (push_entry(L, file)) {
        lua_pushvalue(L, chunk);
        lua_rawset(L, -3);
    }
    lua_settop(L, chunk);
    return true;
}
