/* rt.kube's reads: live, and from the caches of the running controller's watches. */
#include <string.h>

#include "deployer/scope.h"
#include "deployer/text.h"
#include "kube_binding.h"
#include "reads.h"

#define LARGEST_LIST (64 * MIB)

/* (ref, {managed_fields}?) */
int kube_get(lua_State *L)
{
    lua_settop(L, 2);
    check_optional_table(L, 2);
    bool whole = optional_flag(L, 2, "managed_fields");
    return kube_send(L, &(struct kube_request){"GET", .target = check_target(L, 1, true), .whole = whole}, NULL);
}

struct listing {
    struct kube_list *list;
    struct task *task;
    struct buffer objects; /* packed, one after another */
    bool one_page;
    char *next_token;
    struct failure failure;
};

static void drop_listing(void *argument)
{
    struct listing *listing = argument;

    kube_list_free(listing->list);
    buffer_clear(&listing->objects);
    free(listing->next_token);
    free(listing);
}

static void on_item(void *listing, const struct packed *object)
{
    packed_add(&((struct listing *)listing)->objects, object);
}

static void discard_items(void *listing)
{
    buffer_clear(&((struct listing *)listing)->objects);
}

static void fail_too_large(struct failure *failure)
{
    fail(failure, "TooLarge", "the list takes more than %zu MiB of memory; use a selector, `keep` or pages",
         LARGEST_LIST / MIB);
}

static void on_listed(void *argument, const struct failure *failure, const char *mark)
{
    struct listing *listing = argument;

    if (listing->one_page)
        listing->next_token = mem_string(mark);
    if (failure)
        listing->failure = *failure;
    else if (listing->objects.overflowed)
        fail_too_large(&listing->failure);
    task_wake(listing->task);
}

static int listed(lua_State *L, int status, lua_KContext context)
{
    struct listing *listing = task_held();
    lua_Integer count = 0;

    (void)status, (void)context;
    if (failed(&listing->failure))
        return task_let_go(push_failure(L, &listing->failure));
    push_array(L, 0);
    size_t before = vm_allocated(task_vm());
    for (size_t at = 0; at < listing->objects.size; at += packed_size(packed_in(&listing->objects, at))) {
        /* Tables take several times the packed size. The list's own limit stands in for the one between two waits. */
        vm_limit_memory(task_vm(), true);
        push_object(L, packed_in(&listing->objects, at));
        lua_rawseti(L, -2, ++count);
        if (vm_allocated(task_vm()) - before > LARGEST_LIST) {
            fail_too_large(&listing->failure);
            lua_pop(L, 1);
            return task_let_go(push_failure(L, &listing->failure));
        }
    }
    if (!listing->next_token)
        return task_let_go(1);
    lua_pushnil(L);
    lua_pushstring(L, listing->next_token);
    return task_let_go(3);
}

static int start_listing(lua_State *L, bool one_page, const char *token)
{
    struct kube_list_request request = {.target = check_target(L, 1, false),
                                        .label_selector = optional_text(L, 1, "labelSelector"),
                                        .field_selector = optional_text(L, 1, "fieldSelector"),
                                        .as_user = impersonated_user(L),
                                        .one_page = one_page,
                                        .token = token,
                                        .scope = task_scope()->namespaces,
                                        .item = on_item,
                                        .discard = discard_items,
                                        .done = on_listed};
    if (optional_text(L, 1, "index"))
        return luaL_error(L, "only cached_list takes an index, and then no selector");
    request.keep = check_paths(L, 1, "keep");
    struct kube *kube = check_cluster(L);
    struct task *task = task_that_can_wait(L);
    struct listing *listing = task_hold(task, mem_zeroed(sizeof *listing), drop_listing);

    *listing = (struct listing){.task = task, .objects.limit = LARGEST_LIST};
    listing->one_page = one_page;
    request.argument = listing;
    listing->list = kube_list_start(kube, &request);
    return task_wait(L, listed);
}

static const struct packed *entry_in(const struct watch *watch, const struct kube_target *target)
{
    char *key = cache_key(target->namespace, target->name);
    const struct packed *entry = map_get(watch_objects(watch), key);

    free(key);
    return entry;
}

int kube_list(lua_State *L)
{
    return start_listing(L, false, NULL);
}

int kube_page(lua_State *L)
{
    return start_listing(L, true, luaL_optstring(L, 2, NULL));
}

static bool is_of_kind(const struct watch_spec *spec, const struct kube_target *target)
{
    return text_equal(spec->kind, target->kind) && text_equal(spec->api_version, target->api_version);
}

static bool covers(const struct watch *watch, const struct kube_target *target)
{
    const struct watch_spec *spec = watch_spec(watch);

    return (watch_state(watch) == WATCH_SYNCED || watch_state(watch) == WATCH_ABSENT) && is_of_kind(spec, target) &&
           (!spec->namespace || text_equal(spec->namespace, target->namespace)) &&
           (!(target->namespace || target->name) ||
            scope_holds(spec->scope, target->kind, target->namespace, target->name)) &&
           (!spec->name || text_equal(spec->name, target->name));
}

/* Another user's reads never come from the operator's caches. */
static struct wiring *readable_wiring(lua_State *L)
{
    return impersonated_user(L) ? NULL : task_scope()->wiring;
}

/* A watch that knows about the target, by preference one that has it. */
static const struct watch *covering_watch(lua_State *L, const struct kube_target *target)
{
    const struct wiring *wiring = readable_wiring(L);
    const struct watch *found = NULL;

    for (size_t i = 0; wiring && i < wiring->declaration->watch_count; i++) {
        const struct watch *watch = wiring->subscriptions[i].watch;

        if (covers(watch, target) && (!found || (target->name && !entry_in(found, target))))
            found = watch;
    }
    return found;
}

/* Honours `wake` in the options, which are the second argument. */
static void note_read(lua_State *L, const struct kube_target *target, const char *term)
{
    const struct task_scope *scope = task_scope();

    if (optional_flag(L, 2, "wake") && scope->item && readable_wiring(L))
        reads_add(scope->wiring, scope->key, target, term);
}

static int push_absent_kind(lua_State *L, const struct kube_target *target)
{
    struct failure failure;

    fail_no_such_kind(&failure, target->api_version, target->kind);
    return push_failure(L, &failure);
}

int kube_cached(lua_State *L)
{
    check_optional_table(L, 2);
    struct kube_target target = check_target(L, 1, true);
    const struct watch *watch = covering_watch(L, &target);
    struct failure failure;

    note_read(L, &target, NULL);
    if (!watch)
        return kube_get(L);
    if (watch_state(watch) == WATCH_ABSENT)
        return push_absent_kind(L, &target);
    const struct packed *entry = entry_in(watch, &target);
    if (!entry) {
        fail(&failure, "NotFound", "%s \"%s\" not found", target.kind, target.name);
        return push_failure(L, &failure);
    }
    push_object(L, entry);
    return 1;
}

static void push_name(lua_State *L, const struct packed *object)
{
    lua_createtable(L, 0, 1);
    lua_createtable(L, 0, 2);
    set_text(L, "namespace", packed_string_at(object, "metadata.namespace"));
    set_text(L, "name", packed_string_at(object, "metadata.name"));
    lua_setfield(L, -2, "metadata");
}

/* Those of the watch's objects that are among the keys and in the target's namespace, in the order of their keys. */
static int push_cached(lua_State *L, const struct watch *watch, const struct map *keys,
                       const struct kube_target *target)
{
    bool names_only = optional_flag(L, 1, "names_only");
    const char *prefix = target->namespace ? lua_pushfstring(L, "%s/", target->namespace) : "";
    json_object *keep = check_paths(L, 1, "keep");
    struct scratch *scratch = push_scratch(L);

    MAP_EACH (entry, keys)
        if (text_starts_with(entry->key, prefix))
            map_put(&scratch->map, entry->key, map_get(watch_objects(watch), entry->key));
    struct map_entry **sorted = scratch->block = map_sorted(&scratch->map);
    push_array(L, scratch->map.count);
    for (size_t i = 0; i < scratch->map.count; i++) {
        scratch->buffer.size = 0;
        if (names_only) {
            push_name(L, sorted[i]->value);
        } else {
            cache_trim(&scratch->buffer, sorted[i]->value, target->api_version, target->kind, keep);
            push_object(L, packed_in(&scratch->buffer, 0));
        }
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static size_t check_indexed_watch(lua_State *L, const struct kube_target *target)
{
    const struct wiring *wiring = readable_wiring(L);

    for (size_t i = 0; wiring && i < wiring->declaration->watch_count; i++)
        if (wiring->wires[i].watch->index != LUA_REFNIL && is_of_kind(&wiring->wires[i].watch->spec, target))
            return i;
    return (size_t)luaL_error(L, "no watch of %s has an index", target->kind);
}

/* The server knows nothing of terms, so there is no live list to fall back on. */
static int list_by_index(lua_State *L, const struct kube_target *target, const char *term)
{
    size_t position = check_indexed_watch(L, target);
    struct wiring *wiring = task_scope()->wiring;
    const struct watch *watch = wiring->subscriptions[position].watch;
    const struct map *keys = NULL;
    struct failure failure;

    if (watch_state(watch) == WATCH_SYNCED)
        keys = reads_look_up(&wiring->wires[position], term, &failure);
    else if (watch_state(watch) == WATCH_ABSENT)
        return push_absent_kind(L, target);
    else if (watch_state(watch) == WATCH_FORBIDDEN)
        fail(&failure, "Forbidden", "the operator may not watch %s", target->kind);
    else
        fail_retryable(&failure, "Unavailable", "the watch of %s has no list yet", target->kind);
    note_read(L, target, term);
    return keys ? push_cached(L, watch, keys, target) : push_failure(L, &failure);
}

int kube_cached_list(lua_State *L)
{
    check_optional_table(L, 2);
    struct kube_target target = check_target(L, 1, false);
    bool selective = optional_text(L, 1, "labelSelector") || optional_text(L, 1, "fieldSelector");
    const char *term = optional_text(L, 1, "index");
    const struct watch *watch = selective ? NULL : covering_watch(L, &target);

    if (term && !selective)
        return list_by_index(L, &target, term);
    note_read(L, &target, NULL);
    if (!watch)
        return kube_list(L);
    if (watch_state(watch) == WATCH_ABSENT)
        return push_absent_kind(L, &target);
    return push_cached(L, watch, watch_objects(watch), &target);
}
