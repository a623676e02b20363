/* A Lua interpreter with the real runtime built in as the module `host`, so that specs can call the primitives. */
#include <lualib.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../../runtime/lua/binding.h"
#include "deployer/controllers.h"
#include "deployer/http.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/metrics.h"
#include "deployer/repo.h"
#include "deployer/worker.h"

int luaopen_deployer_native(lua_State *L);

static struct host host = {.namespace = "default"};
static struct vm *vm;
static struct controllers *controllers;

struct run {
    lua_State *caller;
    bool over, raised;
    char *key;
};

static int returned(lua_State *L, int status, lua_KContext context)
{
    struct run *run = lua_touserdata(L, 1);
    int count = lua_gettop(L) - 1;

    (void)context;
    run->raised = status != LUA_OK && status != LUA_YIELD;
    lua_checkstack(run->caller, count);
    lua_xmove(L, run->caller, count);
    return 0;
}

static int run_function(lua_State *L)
{
    lua_xmove(((struct run *)lua_touserdata(L, 1))->caller, L, 1);
    vm_push_primitives(L);
    return returned(L, lua_pcallk(L, 1, LUA_MULTRET, 0, 0, returned), 0);
}

static void end_run(void *argument, const char *error, const char *traceback)
{
    struct run *run = argument;

    (void)traceback;
    run->over = true;
    if (error) {
        run->raised = true;
        lua_pushstring(run->caller, error);
    }
}

/* run(function(rt) ... end): runs it as a task, and returns or raises what it does. */
static int run(lua_State *L)
{
    struct run run = {.caller = L};

    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    task_start(vm, &(struct task_scope){0}, run_function, end_run, &run);
    while (!run.over)
        loop_turn();
    return run.raised ? lua_error(L) : lua_gettop(L);
}

static void end_started(void *run, const char *error, const char *traceback)
{
    (void)error, (void)traceback;
    lua_pushnil(vm_state(vm));
    lua_rawsetp(vm_state(vm), LUA_REGISTRYINDEX, run);
    free(((struct run *)run)->key);
    free(run);
}

/* start(function(rt) ... end, key?): the same in the background, with no results. reset ends it. */
static int start(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    char *key = mem_string(luaL_optstring(L, 2, NULL));
    lua_settop(L, 1);
    struct run *run = mem_zeroed(sizeof *run);
    run->key = key;
    run->caller = lua_newthread(L);
    lua_rawsetp(L, LUA_REGISTRYINDEX, run);
    lua_xmove(L, run->caller, 1);
    task_start(vm, &(struct task_scope){.key = key}, run_function, end_started, run);
    return 0;
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

/* turn(seconds): lets the loop run. */
static int turn(lua_State *L)
{
    double seconds = luaL_checknumber(L, 1);
    bool over = false;
    struct timer *timer = timer_new(set_flag, &over);

    timer_start(timer, seconds);
    while (!over)
        loop_turn();
    timer_free(timer);
    return 0;
}

/* reset(): stops the controllers, disconnects, and empties the Git cache. */
static int reset(lua_State *L)
{
    (void)L;
    if (controllers)
        controllers_set_active(controllers, false);
    tasks_stop();
    controllers_free(controllers);
    workers_stop();
    kube_free(host.kube);
    repos_close();
    repos_open();
    controllers = NULL;
    host.kube = NULL;
    return 0;
}

/* connect(kubeconfig?) -> its namespace | nil, Failure. It resets first. */
static int connect_cluster(lua_State *L)
{
    struct kubeconfig config;
    struct failure failure;

    reset(L);
    if (!kubeconfig_load(&config, &(struct kubeconfig_choice){.path = luaL_optstring(L, 1, NULL)}, &failure))
        return push_failure(L, &failure);
    lua_pushstring(L, config.namespace);
    host.kube = kube_new(&config);
    return 1;
}

static int give_upvalue(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(1));
    return 1;
}

/* control({controller, ...}, most_at_once?) -> true | nil, Failure. A second call is a reload. */
static int control(lua_State *L)
{
    struct failure failure;

    if (!controllers)
        controllers = controllers_new((unsigned)luaL_optinteger(L, 2, 5));
    lua_settop(L, 1);
    lua_pushcclosure(L, give_upvalue, 1);
    vm_set_require(L);
    if (!controllers_load(controllers, vm, true, &failure))
        return push_failure(L, &failure);
    controllers_set_active(controllers, true);
    lua_pushboolean(L, true);
    return 1;
}

static int ready(lua_State *L)
{
    lua_pushboolean(L, controllers && controllers_are_ready(controllers));
    return 1;
}

static int metrics(lua_State *L)
{
    struct scratch *scratch = push_scratch(L);

    metrics_render(&scratch->buffer);
    push_text_or_secret(L, &scratch->buffer, false);
    return 1;
}

/* setenv(name, value?) */
static int set_variable(lua_State *L)
{
    if (lua_isnoneornil(L, 2))
        unsetenv(luaL_checkstring(L, 1));
    else
        setenv(luaL_checkstring(L, 1), luaL_checkstring(L, 2), 1);
    return 0;
}

static atomic_long skipped_seconds;

/* It is hidden from the libraries, so only the runtime's own steady clock skips. */
__attribute__((visibility("hidden"))) int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);

    if (clock_id == CLOCK_MONOTONIC)
        tp->tv_sec += skipped_seconds;
    return result;
}

/* skip(whole_seconds): ages what the runtime remembers. Timers do not fire any sooner. */
static int skip(lua_State *L)
{
    skipped_seconds += luaL_checkinteger(L, 1);
    return 0;
}

/* log_to(path?, {json, debug}?): without a path, the log goes to standard error again. Sanitizers always do. */
static int log_to(lua_State *L)
{
    static FILE *original;
    const char *path = luaL_optstring(L, 1, NULL);

    check_optional_table(L, 2);
    log_configure(
        (struct log_options){optional_flag(L, 2, "debug") ? LOG_DEBUG : LOG_INFO, optional_flag(L, 2, "json")});
    if (!original)
        original = stderr;
    FILE *file = path ? fopen(path, "we") : original;
    luaL_argcheck(L, file, 1, "it cannot be written");
    if (stderr != original)
        fclose(stderr);
    setbuf(stderr = file, NULL);
    return 0;
}

/* git_loads(): how often reads have opened a repository or loaded a tree. */
static int git_loads(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)repo_loads);
    return 1;
}

/* git_limits({name = number}?): lowers those limits of the Git cache, and puts the others back. */
static int git_limits(lua_State *L)
{
    static struct repo_limits shipped;
    const struct {
        const char *name;
        size_t *value;
    } limits[] = {{"listing_bytes", &repo_limits.listing_bytes},   {"pack_bytes", &repo_limits.pack_bytes},
                  {"fetching_bytes", &repo_limits.fetching_bytes}, {"fetching_memory", &repo_limits.fetching_memory},
                  {"cached_repos", &repo_limits.cached_repos},     {"cached_bytes", &repo_limits.cached_bytes},
                  {"cached_refs", &repo_limits.cached_refs}};

    check_optional_table(L, 1);
    if (!shipped.objects)
        shipped = repo_limits;
    repo_limits = shipped;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        *limits[i].value = (size_t)optional_number(L, 1, limits[i].name, (double)*limits[i].value);
    return 0;
}

/* pack(text, omit?) -> value, its size when packed | nil, Failure */
static int pack(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size), *omit = luaL_optstring(L, 2, NULL);
    struct buffer *packed = &push_scratch(L)->buffer;
    struct failure failure;

    if (!packed_from_json(packed, text, size, omit, &failure))
        return push_failure(L, &failure);
    push_packed(L, packed_in(packed, 0));
    lua_pushinteger(L, (lua_Integer)packed->size);
    return 2;
}

static int open_host(lua_State *L)
{
    static const luaL_Reg functions[] = {{"connect", connect_cluster},
                                         {"control", control},
                                         {"git_limits", git_limits},
                                         {"git_loads", git_loads},
                                         {"log_to", log_to},
                                         {"metrics", metrics},
                                         {"pack", pack},
                                         {"ready", ready},
                                         {"reset", reset},
                                         {"run", run},
                                         {"setenv", set_variable},
                                         {"skip", skip},
                                         {"start", start},
                                         {"turn", turn},
                                         {NULL, NULL}};

    luaL_newlib(L, functions);
    return 1;
}

int main(int count, char **arguments)
{
    lua_State *L = luaL_newstate();

    loop_open();
    http_open();
    repos_open();
    luaL_openlibs(L);
    vm = vm_attach(L, &host);
    luaL_requiref(L, "host", open_host, false);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(L, luaopen_deployer_native);
    lua_setfield(L, -2, "deployer.native");
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, arguments[i]);
        lua_rawseti(L, -2, i - 1);
    }
    lua_setglobal(L, "arg");
    bool raised = count < 2 || luaL_dofile(L, arguments[1]);
    if (raised)
        fprintf(stderr, "%s\n", count < 2 ? "usage: spec-host SCRIPT [ARGUMENT...]" : lua_tostring(L, -1));
    reset(L);
    vm_release(vm);
    repos_close();
    http_close();
    loop_close();
    return raised;
}
