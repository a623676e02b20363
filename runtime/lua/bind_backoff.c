/* rt.backoff.retry never sleeps: it tells the caller when to come back, and until then repeats the last failure. */
#include <math.h>

#include "binding.h"
#include "deployer/backoff.h"
#include "deployer/loop.h"
#include "deployer/text.h"

#define DEFAULT_LIMIT 360.0
#define ROUNDING 1e-6
#define ABANDONED_AFTER 120.0 /* a streak that nobody came back to is over */

static const struct backoff_curve CURVE = {.first = 0.5, .factor = 1.5, .longest = 60, .least = 0.5, .most = 1.5};

/* Failures in a row. Streaks outlive VMs, so that a reload causes no rush. */
struct streak {
    unsigned failures;
    double began_at, due_at;
    json_object *failure;
};

static struct map streaks;

static void end_streak(const char *name)
{
    struct streak *streak = map_remove(&streaks, name);

    if (streak)
        json_object_put(streak->failure);
    free(streak);
}

static bool is_abandoned(const struct streak *streak)
{
    return clock_steady() > streak->due_at + ABANDONED_AFTER;
}

static struct streak *continue_streak(const char *name)
{
    static double swept_at;
    struct streak *streak = map_get(&streaks, name);

    if (streak && is_abandoned(streak))
        end_streak(name);
    if (clock_steady() > swept_at + ABANDONED_AFTER) {
        swept_at = clock_steady();
        MAP_EACH (entry, &streaks)
            if (is_abandoned(entry->value))
                end_streak(entry->key);
    }
    if (!(streak = map_get(&streaks, name))) {
        map_put(&streaks, name, streak = mem_zeroed(sizeof *streak));
        streak->began_at = clock_steady();
    }
    return streak;
}

static int push_streak(lua_State *L, const struct streak *streak)
{
    lua_pushnil(L);
    push_json(L, streak->failure);
    lua_pushnumber(L, fmax(streak->due_at - clock_steady(), 0));
    lua_setfield(L, -2, "after");
    return 2;
}

/* The stack is: name, call, options, the call's results. */
static int call_returned(lua_State *L, int status, lua_KContext context)
{
    const char *name = lua_tostring(L, 1);
    int results = lua_gettop(L) - 3;

    (void)status, (void)context;
    if (!is_failure(L, 4) || !optional_flag(L, 5, "retryable")) {
        end_streak(name);
        return results;
    }
    lua_settop(L, 5);
    double asked = optional_number(L, 5, "after", 0), limit = optional_number(L, 3, "limit", DEFAULT_LIMIT);
    double spent = optional_number(L, 3, "elapsed", 0);
    if (text_equal(optional_text(L, 5, "kind"), "InProgress")) { /* no failure yet */
        lua_settop(L, 5);
        return 2;
    }
    struct streak *streak = continue_streak(name);
    double left = limit - fmax(spent, clock_steady() - streak->began_at);
    streak->due_at = clock_steady() + fmin(fmax(asked, backoff_wait(&CURVE, ++streak->failures)), left);
    json_object_put(streak->failure);
    streak->failure = keep_failure(L, 5);
    bool exhausted = left <= ROUNDING;
    json_set(streak->failure, "exhausted", json_object_new_boolean(exhausted));
    push_streak(L, streak);
    if (exhausted)
        end_streak(name);
    return 2;
}

/* (name, call, {limit, elapsed}?) */
static int retry(lua_State *L)
{
    const struct streak *streak = map_get(&streaks, check_text(L, 1));

    luaL_checktype(L, 2, LUA_TFUNCTION);
    check_optional_table(L, 3);
    if (streak && clock_steady() < streak->due_at)
        return push_streak(L, streak);
    lua_pushvalue(L, 2);
    lua_callk(L, 0, LUA_MULTRET, 0, call_returned);
    return call_returned(L, LUA_OK, 0);
}

static int delay(lua_State *L)
{
    lua_Integer failures = luaL_checkinteger(L, 1);

    luaL_argcheck(L, failures >= 1, 1, "failures count from 1");
    lua_pushnumber(L, backoff_wait(&CURVE, failures < 1000 ? (unsigned)failures : 1000));
    return 1;
}

void bind_backoff(lua_State *L)
{
    static const luaL_Reg functions[] = {{"delay", delay}, {"retry", retry}, {NULL, NULL}};

    luaL_newlib(L, functions);
}
