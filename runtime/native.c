/* The module `deployer.native`: the runtime's own codecs, secrets and sandbox, for the mock kit under plain Lua. */
#include <string.h>

#include "deployer/controllers.h"
#include "lua/binding.h"
#include "lua/sandbox.h"

/* (bundled folder, site folder?, {name = text}?) -> require, site modules | nil, Failure */
static int sandbox(lua_State *L)
{
    const char *bundled_folder = check_text(L, 1), *site_folder = lua_isnoneornil(L, 2) ? NULL : check_text(L, 2);
    struct scripts bundled = {0}, site = {0};
    struct failure failure = {0};

    check_optional_table(L, 3);
    const char **files = push_pairs(L, 3, false);
    if (scripts_add_folder(&bundled, bundled_folder, &failure) && site_folder)
        scripts_add_folder(&site, site_folder, &failure);
    for (; files[0] && !failed(&failure); files += 2)
        scripts_add(&site, files[0], files[1], strlen(files[1]), &failure);
    if (!failed(&failure)) {
        sandbox_push_require(L, &bundled, &site);
        sandbox_push_module_names(L, &site);
    }
    scripts_clear(&bundled);
    scripts_clear(&site);
    return failed(&failure) ? push_failure(L, &failure) : 2;
}

static int call_returned(lua_State *L, int status, lua_KContext context)
{
    lua_State *caller = lua_touserdata(L, 1);
    int count = lua_gettop(L) - 1;

    (void)status, (void)context;
    if (!lua_checkstack(caller, count))
        return luaL_error(L, "too many results");
    lua_xmove(L, caller, count);
    return 0;
}

/* With a continuation, so that a mock can tell where a real primitive would be able to wait. */
static int run_call(lua_State *L)
{
    lua_State *caller = lua_touserdata(L, 1);
    int count = lua_gettop(caller);

    luaL_checkstack(L, count, NULL);
    lua_xmove(caller, L, count);
    lua_callk(L, count - 1, LUA_MULTRET, 0, call_returned);
    return call_returned(L, LUA_OK, 0);
}

/* (require, site modules): loads the policy with the operator's own checks. */
static int check(lua_State *L)
{
    struct failure failure;

    lua_settop(L, 2);
    vm_set_site_modules(L);
    vm_set_require(L);
    if (!controllers_check(lua_touserdata(L, lua_upvalueindex(1)), &failure))
        return push_failure(L, &failure);
    lua_pushboolean(L, true);
    return 1;
}

/* (function, ...): calls it within the operator's limits on processor time and memory. */
static int call(lua_State *L)
{
    struct failure failure;

    luaL_checktype(L, 1, LUA_TFUNCTION);
    if (task_run(lua_touserdata(L, lua_upvalueindex(1)), &(struct task_scope){0}, run_call, L, &failure))
        return lua_gettop(L);
    lua_pushstring(L, failure.message);
    return lua_error(L);
}

/* A secret as rt.kube makes it of a Secret's value: opaque, but not remembered. */
static int opaque(lua_State *L)
{
    size_t size;
    const char *bytes = check_bytes(L, 1, &size);

    push_secret(L, bytes, size);
    return 1;
}

__attribute__((visibility("default"))) int luaopen_deployer_native(lua_State *L)
{
    static const struct host host = {.namespace = "itz-deployer"};
    static const luaL_Reg functions[] = {
        {"call", call}, {"check", check}, {"opaque", opaque}, {"sandbox", sandbox}, {NULL, NULL}};

    luaL_newlibtable(L, functions);
    lua_pushlightuserdata(L, vm_attach(L, &host));
    luaL_setfuncs(L, functions, 1);
    vm_push_primitives(L);
    lua_setfield(L, -2, "rt");
    return 1;
}
