/* rt.memo: Lua values that policy keeps between reconciles to save work. They go with their VM, and may go sooner. */
#include <string.h>

#include "binding.h"
#include "deployer/loop.h"

#define MEMOS_KEY "deployer.memos"
#define ROOM (8 * MIB) /* for the keys and their records; the values count towards the VM's own limit */
#define SWEEP_SECONDS 5.0

struct memo {
    struct link link;
    const char *key; /* it follows the struct */
    int value;       /* a registry reference */
    double expires_at;
};

struct memos {
    lua_State *state;
    struct map by_key;
    struct list by_use; /* the least recently used first */
    size_t used;
    struct timer *sweep; /* NULL while there are none */
};

static size_t cost(const char *key)
{
    return sizeof(struct map_entry) + sizeof(struct memo) + 2 * strlen(key);
}

static void forget(struct memos *memos, struct memo *memo)
{
    if (!memo)
        return;
    luaL_unref(memos->state, LUA_REGISTRYINDEX, memo->value);
    list_remove(&memo->link);
    memos->used -= cost(memo->key);
    free(map_remove(&memos->by_key, memo->key));
}

static void forget_all(struct memos *memos)
{
    LIST_EACH (link, &memos->by_use)
        forget(memos, link->owner);
    map_clear(&memos->by_key, NULL);
    timer_free(memos->sweep);
    memos->sweep = NULL;
}

static void sweep(void *argument)
{
    struct memos *memos = argument;
    double now = clock_steady();

    LIST_EACH (link, &memos->by_use)
        if (((struct memo *)link->owner)->expires_at <= now)
            forget(memos, link->owner);
    if (memos->by_key.count)
        timer_start(memos->sweep, SWEEP_SECONDS);
    else
        forget_all(memos);
}

/* (key) */
static int get(lua_State *L)
{
    struct memos *memos = lua_touserdata(L, lua_upvalueindex(1));
    struct memo *memo = map_get(&memos->by_key, check_text(L, 1));

    if (memo && clock_steady() < memo->expires_at) {
        list_append(&memos->by_use, &memo->link, memo);
        lua_rawgeti(L, LUA_REGISTRYINDEX, memo->value);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

/* (key, value, seconds); with no value, the seconds may be left out. */
static int set(lua_State *L)
{
    struct memos *memos = lua_touserdata(L, lua_upvalueindex(1));
    const char *key = check_text(L, 1);
    double seconds = lua_isnoneornil(L, 2) ? 0 : luaL_checknumber(L, 3);

    forget(memos, map_get(&memos->by_key, key));
    if (!(seconds > 0) || cost(key) > ROOM)
        return 0;
    while (memos->used + cost(key) > ROOM)
        forget(memos, list_first(&memos->by_use));
    lua_settop(L, 2);
    int value = luaL_ref(L, LUA_REGISTRYINDEX);
    size_t size = strlen(key) + 1;
    struct memo *memo = mem_zeroed(sizeof *memo + size);
    *memo = (struct memo){.key = memcpy(memo + 1, key, size), .value = value, .expires_at = clock_steady() + seconds};
    map_put(&memos->by_key, key, memo);
    list_append(&memos->by_use, &memo->link, memo);
    memos->used += cost(key);
    if (!memos->sweep)
        timer_start(memos->sweep = timer_new(sweep, memos), SWEEP_SECONDS);
    return 0;
}

void memos_drop(lua_State *L)
{
    lua_checkstack(L, 2);
    lua_getfield(L, LUA_REGISTRYINDEX, MEMOS_KEY);
    forget_all(lua_touserdata(L, -1));
    lua_pop(L, 1);
}

void bind_memo(lua_State *L)
{
    static const luaL_Reg functions[] = {{"get", get}, {"set", set}, {NULL, NULL}};

    luaL_newlibtable(L, functions);
    struct memos *memos = lua_newuserdatauv(L, sizeof *memos, 0);
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    *memos = (struct memos){.state = lua_tothread(L, -1)};
    lua_pop(L, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, MEMOS_KEY);
    luaL_setfuncs(L, functions, 1);
}
