#include "deployer/vm.h"

#include <lualib.h>

#include "binding.h"
#include "blocks.h"
#include "deployer/loop.h"
#include "sandbox.h"

#define MEMORY_LIMIT (128 * MIB)
#define RESERVE (16 * MIB) /* on top of the limit, for those who are not the cause of a full heap */
#define TIGHT (32 * MIB)
#define STRIDE_LIMIT (64 * MIB) /* what a task may add between two waits, so that others have room */
#define VERSION_SIZE 12
#define SITE_MODULES_KEY "deployer.site"
#define PRIMITIVES_KEY "deployer.rt"
#define REQUIRE_KEY "deployer.require"

struct vm {
    lua_State *state;
    const struct host *host;
    unsigned references;
    size_t used, ceiling; /* a ceiling of 0 is none */
    size_t allocated;
    bool refused, withholds_reserve;
    struct blocks blocks;
    struct timer *exhaustion;
    char version[SHA256_HEX_SIZE];
};

static void *allocate(void *argument, void *block, size_t old_size, size_t size)
{
    struct vm *vm = argument;

    if (!block)
        old_size = 0; /* it holds a type then */
    if (!size) {
        vm->used -= old_size;
        blocks_free(&vm->blocks, block);
        return NULL;
    }
    if (vm->ceiling && size > old_size && (size > vm->ceiling || vm->used - old_size + size > vm->ceiling)) {
        vm->refused = true;
        if (vm->exhaustion)
            timer_start(vm->exhaustion, 0);
        return NULL;
    }
    vm->used += size - old_size;
    vm->allocated += size > old_size ? size - old_size : 0;
    return blocks_resize(&vm->blocks, block, old_size, size);
}

static void build_primitives(lua_State *L, const struct host *host)
{
    static const struct {
        const char *name;
        void (*push)(lua_State *);
    } bindings[] = {{"backoff", bind_backoff}, {"git", bind_git},       {"hash", bind_hash}, {"http", bind_http},
                    {"json", bind_json},       {"kube", bind_kube},     {"log", bind_log},   {"memo", bind_memo},
                    {"metrics", bind_metrics}, {"secret", bind_secret}, {"time", bind_time}, {"yaml", bind_yaml}};

    lua_newtable(L);
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        bindings[i].push(L);
        lua_setfield(L, -2, bindings[i].name);
    }
    lua_pushstring(L, host->namespace);
    lua_setfield(L, -2, "namespace");
    lua_pushcfunction(L, task_guard);
    lua_setfield(L, -2, "guard");
    lua_pushcfunction(L, call_in_parallel);
    lua_setfield(L, -2, "parallel");
    lua_pushcfunction(L, task_yield);
    lua_setfield(L, -2, "yield");
    lua_setfield(L, LUA_REGISTRYINDEX, PRIMITIVES_KEY);
}

struct vm *vm_attach(lua_State *L, const struct host *host)
{
    void *attached;

    if (lua_getallocf(L, &attached) == allocate)
        return attached;
    struct vm *vm = mem_zeroed(sizeof *vm);
    *vm = (struct vm){.host = host, .references = 1};
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    vm->state = lua_tothread(L, -1);
    lua_pop(L, 1);
    vm->used = (size_t)lua_gc(L, LUA_GCCOUNT) * KIB + (size_t)lua_gc(L, LUA_GCCOUNTB);
    lua_setallocf(L, allocate, vm);
    sandbox_prepare(L);
    build_primitives(L, host);
    return vm;
}

struct vm *vm_new(const struct host *host, const struct scripts *bundled, const struct scripts *site, const char *fault)
{
    lua_State *L = luaL_newstate();
    struct vm *vm = vm_attach(L, host);

    lua_gc(L, LUA_GCGEN, 20, 50); /* the modules stay, and nearly all else dies with its reconcile */
    sandbox_push_require(L, bundled, site);
    vm_set_require(L);
    sandbox_push_module_names(L, site);
    vm_set_site_modules(L);

    scripts_digest(vm->version, site);
    vm->version[VERSION_SIZE] = '\0';
    lua_getfield(L, LUA_REGISTRYINDEX, PRIMITIVES_KEY);
    lua_newtable(L);
    set_text(L, "version", vm->version);
    set_text(L, "fault", fault);
    lua_setfield(L, -2, "policy");
    lua_pop(L, 1);
    return vm;
}

const char *vm_policy_version(const struct vm *vm)
{
    return vm->version;
}

void vm_on_exhaustion(struct vm *vm, struct timer *timer)
{
    vm->exhaustion = timer;
}

void vm_set_site_modules(lua_State *L)
{
    lua_setfield(L, LUA_REGISTRYINDEX, SITE_MODULES_KEY);
}

void vm_load_site_modules(lua_State *L)
{
    int top = lua_gettop(L);

    if (lua_getfield(L, LUA_REGISTRYINDEX, SITE_MODULES_KEY) == LUA_TTABLE)
        for (lua_Integer i = 1; lua_rawgeti(L, top + 1, i) == LUA_TSTRING; i++, lua_pop(L, 2))
            vm_push_module(L, lua_tostring(L, -1));
    lua_settop(L, top);
}

void vm_set_require(lua_State *L)
{
    lua_setfield(L, LUA_REGISTRYINDEX, REQUIRE_KEY);
}

struct vm *vm_retain(struct vm *vm)
{
    vm->references++;
    return vm;
}

void vm_release(struct vm *vm)
{
    if (vm && --vm->references == 0) {
        memos_drop(vm->state);
        lua_close(vm->state);
        blocks_clear(&vm->blocks);
        free(vm);
    }
}

lua_State *vm_state(const struct vm *vm)
{
    return vm->state;
}

const struct host *vm_host(const struct vm *vm)
{
    return vm->host;
}

void vm_limit_memory(struct vm *vm, bool limited)
{
    if (limited && vm->refused) { /* Lua's string buffers give up without collecting what the last call left */
        vm->ceiling = 0;
        vm_is_crowded(vm);
    }
    vm->refused &= !limited;
    size_t limit = MEMORY_LIMIT + (vm->withholds_reserve ? 0 : RESERVE);
    vm->ceiling = !limited ? 0 : vm->used + STRIDE_LIMIT < limit ? vm->used + STRIDE_LIMIT : limit;
}

void vm_withhold_reserve(struct vm *vm, bool withheld)
{
    vm->withholds_reserve = withheld;
}

size_t vm_allocated(const struct vm *vm)
{
    return vm->allocated;
}

bool vm_is_tight(const struct vm *vm)
{
    return vm->used > TIGHT;
}

bool vm_is_crowded(struct vm *vm)
{
    lua_gc(vm->state, LUA_GCCOLLECT);
    if (vm_is_tight(vm)) { /* only then, since the memos are every namespace's */
        memos_drop(vm->state);
        lua_gc(vm->state, LUA_GCCOLLECT);
    }
    return vm_is_tight(vm);
}

/* A copy, so that what one call does to its rt reaches no other. */
void vm_push_primitives(lua_State *L)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_getfield(L, LUA_REGISTRYINDEX, PRIMITIVES_KEY);
    copy_top(L, 2);
}

void vm_push_module(lua_State *L, const char *name)
{
    lua_getfield(L, LUA_REGISTRYINDEX, REQUIRE_KEY);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
}
