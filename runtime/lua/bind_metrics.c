#include <ctype.h>
#include <math.h>
#include <string.h>

#include "binding.h"
#include "deployer/metrics.h"

static void check_name(lua_State *L, const char *name)
{
    if (!*name || isdigit((unsigned char)*name) ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
        luaL_error(L, "\"%s\" cannot name a metric or a label", name);
}

static void read_buckets(lua_State *L, struct metric *metric)
{
    if (push_field(L, 1, "buckets") != LUA_TTABLE || lua_rawlen(L, -1) > METRIC_MOST_BUCKETS)
        luaL_error(L, "a histogram needs a list of at most %d buckets", METRIC_MOST_BUCKETS);
    for (size_t i = 0; i < lua_rawlen(L, -1); i++) {
        lua_rawgeti(L, -1, (lua_Integer)i + 1);
        metric->buckets[i] = lua_tonumber(L, -1);
        lua_pop(L, 1);
        if (!isfinite(metric->buckets[i]) || metric->buckets[i] <= (i ? metric->buckets[i - 1] : 0))
            luaL_error(L, "buckets must be positive and rising");
    }
}

/* (metric, value, labels?) */
static int record(lua_State *L)
{
    struct metric metric = {.type = (enum metric_type)lua_tointeger(L, lua_upvalueindex(1))};
    double value = luaL_checknumber(L, 2);

    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_argcheck(L, isfinite(value) && (value >= 0 || metric.type != METRIC_COUNTER), 2, "out of range");
    check_optional_table(L, 3);
    check_name(L, metric.name = required_text(L, 1, "name"));
    metric.help = required_text(L, 1, "help");
    if (metric.type == METRIC_HISTOGRAM)
        read_buckets(L, &metric);
    const char **labels = push_pairs(L, 3, false);
    for (size_t i = 0; labels[i]; i += 2)
        check_name(L, labels[i]);
    if (!metric_record(&metric, value, labels))
        return luaL_error(L, "%s is a metric of another type", metric.name);
    return 0;
}

void bind_metrics(lua_State *L)
{
    static const char *const names[] = {
        [METRIC_COUNTER] = "add", [METRIC_GAUGE] = "set", [METRIC_HISTOGRAM] = "observe"};

    lua_newtable(L);
    for (size_t type = 0; type < COUNT_OF(names); type++) {
        lua_pushinteger(L, (lua_Integer)type);
        lua_pushcclosure(L, record, 1);
        lua_setfield(L, -2, names[type]);
    }
}
