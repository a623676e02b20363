/* rt.secret.cached: values that expire. Callers share one fetch, which is a task of its own and outlives them. */
#include <string.h>

#include "binding.h"
#include "deployer/loop.h"
#include "deployer/secret.h"

#define MEMORY 900.0 /* how long an expired entry is kept for callers who were parked on it */

struct entry {
    struct flight flight;
    struct vm *vm; /* while a fetch is under way */
    int fetch_reference;
    char *controller;
    bool renewing; /* that fetch is for someone who wanted a fresh value */

    json_object *plain, *hidden; /* the value's fields */
    double renewed_at, landed_at, expires_at;
    json_object *failure;
    double failed_at;
};

/* It outlives VMs, so that a reload logs nobody out. */
static struct map entries;

static void store_failure(struct entry *entry, json_object *failure)
{
    json_object_put(entry->failure);
    entry->failure = failure;
    entry->failed_at = clock_steady();
}

static void store_value(lua_State *L, struct entry *entry)
{
    struct scratch *plain = push_scratch(L), *hidden = push_scratch(L);

    plain->json = json_object_new_object();
    hidden->json = json_object_new_object();
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) {
        size_t size = 0;
        const char *bytes = to_bytes(L, -1, &size);

        if (!bytes || lua_type(L, -2) != LUA_TSTRING)
            luaL_error(L, "a cached value's fields must be strings or secrets, by name");
        if (is_secret(L, -1))
            secret_remember(bytes, size);
        json_object_object_add((is_secret(L, -1) ? hidden : plain)->json, lua_tostring(L, -2),
                               json_object_new_string_len(bytes, (int)size));
    }
    json_object_put(entry->plain);
    json_object_put(entry->hidden);
    entry->plain = json_object_get(plain->json);
    entry->hidden = json_object_get(hidden->json);
    if (entry->renewing)
        entry->renewed_at = entry->flight.started_at;
    entry->landed_at = clock_steady();
    entry->expires_at = entry->flight.started_at + lua_tonumber(L, 3);
}

static int fetch_returned(lua_State *L, int status, lua_KContext context)
{
    struct entry *entry = lua_touserdata(L, 1);

    (void)status, (void)context;
    if (is_failure(L, 2))
        store_failure(entry, keep_failure(L, 3));
    else if (lua_istable(L, 2) && lua_type(L, 3) == LUA_TNUMBER)
        store_value(L, entry);
    else
        return luaL_error(L, "a fetch must return a table and its lifetime in seconds, or nil and a failure");
    return 0;
}

static int run_fetch(lua_State *L)
{
    lua_rawgeti(L, LUA_REGISTRYINDEX, ((struct entry *)lua_touserdata(L, 1))->fetch_reference);
    lua_callk(L, 0, 2, 0, fetch_returned);
    return fetch_returned(L, LUA_OK, 0);
}

static void land(void *argument, const char *error, const char *traceback)
{
    struct entry *entry = argument;

    (void)traceback;
    if (error) {
        struct failure scrubbed;

        fail(&scrubbed, "PolicyError", "%s", error);
        store_failure(entry, json_object_new_object());
        json_set_string(entry->failure, "kind", scrubbed.kind);
        json_set_string(entry->failure, "message", scrubbed.message);
        json_set(entry->failure, "retryable", json_object_new_boolean(true));
    }
    luaL_unref(vm_state(entry->vm), LUA_REGISTRYINDEX, entry->fetch_reference);
    vm_release(entry->vm);
    flight_land(&entry->flight);
}

static void start_fetch(lua_State *L, struct entry *entry, bool renewing)
{
    entry->renewing = renewing;
    lua_pushvalue(L, 2);
    entry->fetch_reference = luaL_ref(L, LUA_REGISTRYINDEX);
    entry->vm = vm_retain(task_vm());
    mem_replace(&entry->controller, task_scope()->controller);
    flight_start(&entry->flight);
    task_start(entry->vm, &(struct task_scope){.controller = entry->controller}, run_fetch, land, entry);
}

static void forget_expired(void)
{
    double long_ago = clock_steady() - MEMORY;

    MAP_EACH (item, &entries) {
        struct entry *entry = item->value;

        if (entry->flight.active || entry->expires_at > long_ago || entry->failed_at > long_ago)
            continue;
        json_object_put(entry->plain);
        json_object_put(entry->hidden);
        json_object_put(entry->failure);
        free(entry->controller);
        free(map_remove(&entries, item->key));
    }
}

static struct entry *entry_of(const char *key)
{
    struct entry *entry = map_get(&entries, key);

    if (!entry) {
        forget_expired();
        map_put(&entries, key, entry = mem_zeroed(sizeof *entry));
    }
    return entry;
}

static int push_value(lua_State *L, const struct entry *entry)
{
    push_json(L, entry->plain);
    json_object_object_foreach (entry->hidden, name, value) {
        push_secret(L, json_object_get_string(value), (size_t)json_object_get_string_len(value));
        lua_setfield(L, -2, name);
    }
    lua_pushnil(L);
    lua_pushnumber(L, entry->expires_at > clock_steady() ? entry->expires_at - clock_steady() : 0);
    return 3;
}

struct caller {
    struct flight_wait wait;
    struct task *task;
    bool landed;
};

static void drop_caller(void *caller)
{
    flight_wait_cancel(&((struct caller *)caller)->wait);
    free(caller);
}

static void wake_caller(void *argument, bool landed)
{
    struct caller *caller = argument;

    caller->landed = landed;
    task_wake(caller->task);
}

static int waited(lua_State *L, int status, lua_KContext context)
{
    struct failure failure;

    (void)status, (void)context;
    if (((struct caller *)task_held())->landed)
        return secret_cached(L);
    fail_retryable(&failure, "InProgress", "credentials are being fetched");
    return task_let_go(push_failure(L, &failure));
}

/* (key, fetch, {fresh}?) */
int secret_cached(lua_State *L)
{
    const char *key = check_text(L, 1);

    luaL_checktype(L, 2, LUA_TFUNCTION);
    check_optional_table(L, 3);
    bool fresh = optional_flag(L, 3, "fresh");
    struct task *task = task_that_can_wait(L);
    const struct asker *asker = task_scope()->asker;
    struct entry *entry = entry_of(key);

    /* An ordinary fetch is never fresh enough: however recent, its value may be the one that was just refused. */
    if (entry->plain && (fresh ? entry->renewed_at >= asker->asked_at
                               : clock_steady() < entry->expires_at || entry->landed_at >= asker->asked_at))
        return push_value(L, entry);
    if (entry->failure && entry->failed_at >= asker->asked_at) {
        lua_pushnil(L);
        push_json(L, entry->failure);
        return 2;
    }
    if (!entry->flight.active)
        start_fetch(L, entry, fresh);
    struct caller *caller = task_hold(task, mem_zeroed(sizeof *caller), drop_caller);
    caller->task = task;
    flight_wait(&caller->wait, &entry->flight, asker, wake_caller, caller);
    return task_wait(L, waited);
}
