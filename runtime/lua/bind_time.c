#include <time.h>

#include "binding.h"
#include "deployer/loop.h"
#include "deployer/text.h"

#define YEAR_10000 253402300800.0

static double check_time(lua_State *L)
{
    double seconds = luaL_checknumber(L, 1);

    luaL_argcheck(L, seconds >= 0 && seconds < YEAR_10000, 1, "not a time");
    return seconds;
}

static int now(lua_State *L)
{
    lua_pushnumber(L, clock_unix());
    return 1;
}

static int format(lua_State *L)
{
    char text[TIMESTAMP_SIZE];

    text_format_time(text, check_time(L), 0);
    lua_pushstring(L, text);
    return 1;
}

static int parse(lua_State *L)
{
    struct failure failure;
    double seconds;

    if (!text_parse_time(&seconds, check_text(L, 1))) {
        fail(&failure, "Invalid", "\"%s\" is not a time such as 2026-01-02T15:04:05Z", lua_tostring(L, 1));
        return push_failure(L, &failure);
    }
    lua_pushnumber(L, seconds);
    return 1;
}

static int date(lua_State *L)
{
    time_t seconds = (time_t)check_time(L);
    struct tm utc;

    gmtime_r(&seconds, &utc);
    const struct {
        const char *name;
        int value;
    } fields[] = {{"year", utc.tm_year + 1900},
                  {"month", utc.tm_mon + 1},
                  {"day", utc.tm_mday},
                  {"hour", utc.tm_hour},
                  {"minute", utc.tm_min},
                  {"second", utc.tm_sec},
                  {"weekday", utc.tm_wday ? utc.tm_wday : 7}};
    lua_newtable(L);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        lua_pushinteger(L, fields[i].value);
        lua_setfield(L, -2, fields[i].name);
    }
    return 1;
}

void bind_time(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"date", date}, {"format", format}, {"now", now}, {"parse", parse}, {NULL, NULL}};

    luaL_newlib(L, functions);
}
