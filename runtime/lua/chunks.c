#include "chunks.h"

#include <lauxlib.h>

#define CHUNKS_KEY "deployer.chunks"

void chunks_share(lua_State *L)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, CHUNKS_KEY);
    lua_pop(L, 1);
}

/* Pushes the table of chunks, and the file's key in it: the address of its text. False if the file is not shared. */
static bool push_entry(lua_State *L, int file)
{
    bool is_shared = lua_getfield(L, LUA_REGISTRYINDEX, CHUNKS_KEY) == LUA_TTABLE;

    return lua_rawgeti(L, file, 2) == LUA_TLIGHTUSERDATA && is_shared;
}

bool chunks_push(lua_State *L, int file, int environment)
{
    int top = lua_gettop(L);

    if (!push_entry(L, file) || lua_rawget(L, -2) != LUA_TFUNCTION || luaL_loadstring(L, "") != LUA_OK) {
        lua_settop(L, top);
        return false;
    }
    /* The chunk takes the empty one's upvalue, since its earlier runs' functions still share the old one. */
    lua_pushvalue(L, environment);
    lua_setupvalue(L, -2, 1);
    lua_upvaluejoin(L, -2, 1, -1, 1);
    lua_pop(L, 1);
    lua_remove(L, -2);
    return true;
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
