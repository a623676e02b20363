/* The module `deployer.native`: the runtime's own codecs, secrets and sandbox, for the mock kit under plain Lua. */
#include <signal.h>
#include <string.h>

#include "deployer/controllers.h"
#include "deployer/loop.h"
#include "lua/binding.h"
#include "lua/chunks.h"
#include "lua/sandbox.h"

#define DEEPEST_PLAIN 32

/* The bundled scripts are listed once, so that all sandboxes can share their compiled chunks. */
static const struct scripts *bundled_in(const char *folder, struct failure *failure)
{
    static struct map by_folder;
    struct scripts *scripts = map_get(&by_folder, folder);

    if (!scripts) {
        scripts = mem_zeroed(sizeof *scripts);
        scripts->is_static = true;
        map_put(&by_folder, folder, scripts);
    }
    if (!scripts->files.count && !scripts_add_folder(scripts, folder, failure))
        scripts_clear(scripts);
    return scripts;
}

/* (bundled folder, site folder?, {name = text}?) -> require, site modules | nil, Failure */
static int sandbox(lua_State *L)
{
    const char *bundled_folder = check_text(L, 1), *site_folder = lua_isnoneornil(L, 2) ? NULL : check_text(L, 2);
    struct scripts site = {0};
    struct failure failure = {0};

    check_optional_table(L, 3);
    const char **files = push_pairs(L, 3, false);
    const struct scripts *bundled = bundled_in(bundled_folder, &failure);
    if (!failed(&failure) && site_folder)
        scripts_add_folder(&site, site_folder, &failure);
    for (; files[0] && !failed(&failure); files += 2)
        scripts_add(&site, files[0], files[1], strlen(files[1]), &failure);
    if (!failed(&failure)) {
        sandbox_push_require(L, bundled, &site);
        sandbox_push_module_names(L, &site);
    }
    scripts_clear(&site);
    return failed(&failure) ? push_failure(L, &failure) : 2;
}

static int call_returned(lua_State *L, int status, lua_KContext context)
{
    lua_State *caller = *(lua_State **)lua_touserdata(L, 1);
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
    lua_State *caller = *(lua_State **)lua_touserdata(L, 1);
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
    bool is_sound = controllers_check(lua_touserdata(L, lua_upvalueindex(1)), &failure);
    lua_pushnil(L);
    vm_set_require(L); /* or the VM would keep the sandbox alive */
    if (!is_sound)
        return push_failure(L, &failure);
    lua_pushboolean(L, true);
    return 1;
}

/* (function, ...): calls it within the operator's limits on processor time and memory. */
static int call(lua_State *L)
{
    struct failure failure;

    luaL_checktype(L, 1, LUA_TFUNCTION);
    if (task_run(lua_touserdata(L, lua_upvalueindex(1)), &(struct task_scope){0}, run_call, &L, &failure))
        return lua_gettop(L);
    lua_pushstring(L, failure.message);
    return lua_error(L);
}

struct awaited {
    lua_State *caller; /* first, where run_call finds it */
    bool is_over, raised;
};

static void end_awaited(void *argument, const char *error, const char *traceback)
{
    struct awaited *awaited = argument;

    (void)traceback;
    awaited->is_over = true;
    if ((awaited->raised = error != NULL))
        lua_pushstring(awaited->caller, error);
}

static int all_results(lua_State *L, int status, lua_KContext context)
{
    (void)status, (void)context;
    return lua_gettop(L);
}

/* (asked at, function, ...): calls a real primitive that waits, and turns the loop until it returns. */
static int await(lua_State *L)
{
    struct asker asker = {.asked_at = luaL_checknumber(L, 1)};
    struct awaited awaited = {.caller = L};

    lua_remove(L, 1);
    if (task_can_wait(L)) { /* an outer call is turning the loop */
        lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, all_results);
        return lua_gettop(L);
    }
    struct task_scope scope = {.asker = &asker};
    task_start(lua_touserdata(L, lua_upvalueindex(1)), &scope, run_call, end_awaited, &awaited);
    while (!awaited.is_over)
        loop_turn();
    return awaited.raised ? lua_error(L) : lua_gettop(L);
}

static int waited(lua_State *L)
{
    (void)L;
    task_count_as_wait();
    return 0;
}

/* (seconds) -> those that were set before: see clock_set. */
static int set_clock(lua_State *L)
{
    lua_pushnumber(L, clock_set(luaL_checknumber(L, 1)));
    return 1;
}

/* A number that no earlier call gave. A module could not count so, since busted loads it anew for each file. */
static int serial(lua_State *L)
{
    static lua_Integer last;

    lua_pushinteger(L, ++last);
    return 1;
}

/* (rt): a copy such as each call of policy gets. */
static int copy_primitives(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    copy_top(L, 2);
    return 1;
}

static bool is_ascii(lua_State *L, int index)
{
    size_t size;
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &size) : NULL;

    while (text && size && text[size - 1] && (unsigned char)text[size - 1] < 0x80)
        size--;
    return text && !size;
}

/* Replaces the value on top of the stack with a deep copy, if JSON would carry it unchanged. */
static bool copy_plain(lua_State *L, int depth)
{
    if (!lua_istable(L, -1))
        return is_ascii(L, -1) || lua_isinteger(L, -1) || lua_isboolean(L, -1) || lua_islightuserdata(L, -1);
    if (depth == DEEPEST_PLAIN || !lua_checkstack(L, 8))
        return false;
    bool is_list = is_array(L, -1);
    int count = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        count++;
    if (is_list)
        push_array(L, (size_t)count);
    else
        lua_createtable(L, 0, count);
    for (lua_pushnil(L); lua_next(L, -3);) {
        lua_Integer position = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;

        if (!(is_list ? position >= 1 && position <= count : is_ascii(L, -2)) || !copy_plain(L, depth + 1))
            return false;
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, -4);
    }
    lua_remove(L, -2);
    return true;
}

/* (value): what is left of it after it has crossed the wire. It raises on what JSON cannot hold. */
static int copy(lua_State *L)
{
    lua_settop(L, 1);
    lua_pushvalue(L, 1);
    if (!copy_plain(L, 0)) {
        lua_settop(L, 1);
        push_json(L, to_json(L, 1, NULL));
    }
    return 1;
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
    static const luaL_Reg functions[] = {{"await", await},
                                         {"call", call},
                                         {"check", check},
                                         {"copy", copy},
                                         {"copy_primitives", copy_primitives},
                                         {"serial", serial},
                                         {"set_clock", set_clock},
                                         {"opaque", opaque},
                                         {"sandbox", sandbox},
                                         {"waited", waited},
                                         {NULL, NULL}};

    if (!loop_base()) {
        void (*on_broken_pipe)(int) = signal(SIGPIPE, SIG_IGN);

        loop_open();
        signal(SIGPIPE, on_broken_pipe); /* the programs that a spec starts would inherit the loop's setting */
    }
    chunks_share(L);
    luaL_newlibtable(L, functions);
    lua_pushlightuserdata(L, vm_attach(L, &host));
    luaL_setfuncs(L, functions, 1);
    vm_push_primitives(L);
    lua_setfield(L, -2, "rt");
    return 1;
}
