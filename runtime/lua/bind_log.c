#include <string.h>

#include "binding.h"
#include "deployer/log.h"

static int write_line(lua_State *L)
{
    const struct task_scope *scope = task_scope();
    const char *context[] = {"controller", scope->controller, "object", scope->key};
    size_t count = 0;

    luaL_checkany(L, 1);
    check_optional_table(L, 2);
    const char *message = luaL_tolstring(L, 1, NULL), **pairs = push_pairs(L, 2, false);
    while (pairs[count])
        count++;
    const char **fields = lua_newuserdatauv(L, sizeof context + (count + 1) * sizeof(char *), 0);
    memcpy(fields, context, sizeof context);
    memcpy(fields + COUNT_OF(context), pairs, (count + 1) * sizeof(char *));
    log_write((enum log_level)lua_tointeger(L, lua_upvalueindex(1)), message, fields);
    return 0;
}

void bind_log(lua_State *L)
{
    static const char *const names[] = {
        [LOG_DEBUG] = "debug", [LOG_INFO] = "info", [LOG_WARN] = "warn", [LOG_ERROR] = "error"};

    lua_newtable(L);
    for (size_t level = 0; level < COUNT_OF(names); level++) {
        lua_pushinteger(L, (lua_Integer)level);
        lua_pushcclosure(L, write_line, 1);
        lua_setfield(L, -2, names[level]);
    }
}
