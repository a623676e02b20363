#include "wiring.h"

#include <string.h>

#include "deployer/log.h"
#include "deployer/scope.h"
#include "deployer/text.h"
#include "kube_binding.h"
#include "reads.h"

struct change {
    const struct wire *wire;
    const struct packed *object;
    enum lane lane;
    unsigned long long version; /* that a write gave the object; 0 if it has gone */
};

struct task_scope wiring_scope(struct wiring *wiring, const char *key, const struct asker *asker)
{
    return (struct task_scope){wiring->declaration->name, key, asker, wiring, .namespaces = wiring->declaration->scope};
}

void wiring_wake_readers(const struct wiring *wiring, struct queue *queue, const char *only)
{
    const struct map *readers[] = {&wiring->reads.by_key, &wiring->term_reads.by_key};

    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (only && map_get(readers[i], only))
            queue_add(queue, only, LANE_BACKLOG);
        else if (!only)
            MAP_EACH (reader, readers[i])
                queue_add(queue, reader->key, LANE_BACKLOG);
    }
}

void wiring_forget_reader(struct wiring *wiring, const char *key)
{
    relation_remove_key(&wiring->reads, key);
    relation_remove_key(&wiring->term_reads, key);
}

void wiring_wake_all(const struct wiring *wiring)
{
    const struct map *objects = watch_objects(wiring->subscriptions[0].watch);
    struct map_entry **sorted = map_sorted(objects);

    for (size_t i = 0; i < objects->count; i++)
        queue_add(wiring->queue, sorted[i]->key, LANE_BACKLOG);
    free(sorted);
}

/* An object outside our namespaces is not in the cache, so `gone` would take it for deleted. */
static void wake(const struct change *change, const char *namespace, const char *name)
{
    const struct wiring *wiring = change->wire->wiring;
    const struct watch_spec *own = &wiring->declaration->watches[0].spec;

    if (!scope_holds(own->scope, own->kind, namespace, name))
        return;
    char *key = cache_key(namespace, name);
    queue_tell(wiring->queue, key, change->lane, change->version);
    free(key);
}

static void wake_owners(const struct change *change)
{
    const struct wiring *wiring = change->wire->wiring;
    const struct watch_spec *own = &wiring->declaration->watches[0].spec;

    PACKED_EACH (owner, packed_at(change->object, "metadata.ownerReferences")) {
        const char *name = packed_string_at(owner.value, "name");

        if (!name || !text_equal(packed_string_at(owner.value, "kind"), own->kind) ||
            !text_equal(packed_string_at(owner.value, "apiVersion"), own->api_version))
            continue;
        bool cluster_scoped = map_get(watch_objects(wiring->subscriptions[0].watch), name) != NULL;
        wake(change, cluster_scoped ? NULL : packed_string_at(change->object, "metadata.namespace"), name);
    }
}

static int wake_by_function(lua_State *L)
{
    const struct change *change = lua_touserdata(L, 1);
    const struct declared_watch *watch = change->wire->watch;

    lua_rawgeti(L, LUA_REGISTRYINDEX, watch->function);
    lua_rawgeti(L, LUA_REGISTRYINDEX, watch->primitives);
    if (watch->takes_object) /* making it is most of the cost */
        push_object(L, change->object);
    lua_call(L, lua_gettop(L) - 2, 1);
    if (!lua_isnil(L, 2) && (!lua_istable(L, 2) || push_field(L, 2, "name") != LUA_TNIL))
        return luaL_error(L, "wake must return a list of { namespace, name }, or nothing");
    for (lua_Integer i = 1; lua_settop(L, 2), lua_istable(L, 2) && lua_rawgeti(L, 2, i) != LUA_TNIL; i++)
        wake(change, optional_text(L, 3, "namespace"), required_text(L, 3, "name"));
    return 0;
}

static void ask_policy(struct wire *wire, const char *key, struct change *change)
{
    const struct declaration *declaration = wire->wiring->declaration;
    struct task_scope scope = wiring_scope(wire->wiring, key, NULL);
    struct failure failure;

    if (!wire->overran && !task_run(declaration->vm, &scope, wake_by_function, change, &failure)) {
        LOG(LOG_ERROR, "a wake function failed", "controller", declaration->name, "object", key, "error",
            failure.message);
        wire->overran = task_overran(failure.message);
    }
    if (wire->overran)
        wiring_wake_all(wire->wiring);
}

/* Reads `wake_while` with no metamethod, so that a change costs no call into policy. */
static bool is_switched_off(const struct wire *wire)
{
    lua_State *L = vm_state(wire->wiring->declaration->vm);

    if (wire->watch->toggle == LUA_REFNIL || !lua_checkstack(L, 2))
        return false;
    lua_rawgeti(L, LUA_REGISTRYINDEX, wire->watch->toggle);
    lua_pushliteral(L, "on");
    lua_rawget(L, -2);
    bool is_on = lua_toboolean(L, -1);
    lua_pop(L, 2);
    return !is_on;
}

static void on_change(void *argument, const char *key, const struct packed *object, enum watch_change what)
{
    struct wire *wire = argument;
    const struct wiring *wiring = wire->wiring;
    enum wake rule = wiring->queue && !is_switched_off(wire) ? wire->watch->wake : WAKE_NONE;
    bool is_first_list = watch_state(wiring->subscriptions[wire - wiring->wires].watch) != WATCH_SYNCED;
    bool is_new_work = what == WATCH_CAME && (rule == WAKE_ITSELF || is_first_list);
    struct change change = {wire, object, is_new_work ? LANE_BACKLOG : LANE_CHANGED,
                            what == WATCH_WENT ? 0 : cache_version(object)};

    reads_note_change(wire, key, change.version);
    if (rule == WAKE_ITSELF)
        queue_tell(wiring->queue, key, change.lane, change.version);
    else if (rule == WAKE_OWNER)
        wake_owners(&change);
    else if (rule == WAKE_ALL)
        wiring_wake_all(wiring);
    else if (rule == WAKE_BY_FUNCTION)
        ask_policy(wire, key, &change);
}

static void on_write(void *wire, const char *key)
{
    reads_note_write(wire, key);
}

static void on_state_change(void *argument)
{
    const struct wire *wire = argument;
    struct wiring *wiring = wire->wiring;

    if (!wiring->queue)
        return;
    /* A kind that has just been installed may be what any of the objects was waiting for. */
    if (watch_state(wiring->subscriptions[wire - wiring->wires].watch) == WATCH_SYNCED)
        wiring_wake_all(wiring);
    wiring->state_changed(wiring->argument);
}

struct wiring *wiring_new(struct declaration *declaration, struct queue *queue, void (*state_changed)(void *),
                          void *argument)
{
    struct wiring *wiring = mem_zeroed(sizeof *wiring);
    size_t count = declaration->watch_count;

    list_remove(&declaration->link);
    *wiring = (struct wiring){declaration,
                              mem_zeroed(count * sizeof(struct subscription)),
                              mem_zeroed(count * sizeof(struct wire)),
                              queue,
                              .state_changed = state_changed,
                              .argument = argument,
                              .references = 1};
    for (size_t i = 0; i < count; i++) {
        wiring->wires[i] = (struct wire){.wiring = wiring, .watch = &declaration->watches[i]};
        wiring->subscriptions[i] = (struct subscription){
            .changed = on_change, .written = on_write, .state_changed = on_state_change, .argument = &wiring->wires[i]};
        watch_subscribe(&wiring->subscriptions[i], vm_host(declaration->vm)->kube, &declaration->watches[i].spec);
    }
    return wiring;
}

void wiring_release(struct wiring *wiring)
{
    if (!wiring || --wiring->references > 0)
        return;
    for (size_t i = 0; i < wiring->declaration->watch_count; i++) {
        watch_unsubscribe(&wiring->subscriptions[i]);
        relation_clear(&wiring->wires[i].index);
        map_clear(&wiring->wires[i].stale, NULL);
    }
    relation_clear(&wiring->reads);
    relation_clear(&wiring->term_reads);
    declaration_free(wiring->declaration);
    free(wiring->subscriptions);
    free(wiring->wires);
    free(wiring);
}

bool wiring_has(const struct wiring *wiring, enum watch_state state)
{
    for (size_t i = 0; i < wiring->declaration->watch_count; i++)
        if (watch_state(wiring->subscriptions[i].watch) == state)
            return true;
    return false;
}
