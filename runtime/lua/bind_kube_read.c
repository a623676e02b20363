/* rt.kube's reads: live, and from the caches of the running controller's watches. */
#include <string.h>

#include "deployer/scope.h"
#include "deployer/text.h"
#include "kube_binding.h"

#define LARGEST_LIST (64 * MIB)

int kube_get(lua_State *L)
{
    return kube_send(L, &(struct kube_request){"GET", .target = check_target(L, 1, true)}, NULL);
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

static void on_listed(void *argument, const struct failure *failure, const char *mark)
{
    struct listing *listing = argument;

    if (listing->one_page)
        listing->next_token = mem_string(mark);
    if (failure)
        listing->failure = *failure;
    else if (listing->objects.overflowed)
        fail(&listing->failure, "TooLarge", "the list is larger than %zu MiB; use a selector or `keep`",
             LARGEST_LIST / MIB);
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
    for (size_t at = 0; at < listing->objects.size; at += packed_size(packed_in(&listing->objects, at))) {
        push_object(L, packed_in(&listing->objects, at));
        lua_rawseti(L, -2, ++count);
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

/* A watch that knows about the target, by preference one that has it. Another user's reads never come from there. */
static const struct watch *covering_watch(lua_State *L, const struct kube_target *target)
{
    const struct task_scope *scope = task_scope();
    const struct watch *found = NULL;

    for (size_t i = 0; i < scope->subscription_count && !impersonated_user(L); i++) {
        const struct watch *watch = scope->subscriptions[i].watch;
        const struct watch_spec *spec = watch_spec(watch);

        if ((watch_state(watch) == WATCH_SYNCED || watch_state(watch) == WATCH_ABSENT) &&
            text_equal(spec->kind, target->kind) && text_equal(spec->api_version, target->api_version) &&
            (!spec->namespace || text_equal(spec->namespace, target->namespace)) &&
            (!(target->namespace || target->name) ||
             scope_holds(spec->scope, target->kind, target->namespace, target->name)) &&
            (!spec->name || text_equal(spec->name, target->name)) &&
            (!found || (target->name && !entry_in(found, target))))
            found = watch;
    }
    return found;
}

static int push_absent_kind(lua_State *L, const struct kube_target *target)
{
    struct failure failure;

    fail_no_such_kind(&failure, target->api_version, target->kind);
    return push_failure(L, &failure);
}

int kube_cached(lua_State *L)
{
    struct kube_target target = check_target(L, 1, true);
    const struct watch *watch = covering_watch(L, &target);
    struct failure failure;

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

int kube_cached_list(lua_State *L)
{
    struct kube_target target = check_target(L, 1, false);
    bool selective = optional_text(L, 1, "labelSelector") || optional_text(L, 1, "fieldSelector");
    const struct watch *watch = selective ? NULL : covering_watch(L, &target);

    if (!watch)
        return kube_list(L);
    if (watch_state(watch) == WATCH_ABSENT)
        return push_absent_kind(L, &target);
    const struct map *objects = watch_objects(watch);
    const char *prefix = target.namespace ? lua_pushfstring(L, "%s/", target.namespace) : "";
    json_object *keep = check_paths(L, 1, "keep");
    struct scratch *scratch = push_scratch(L);
    struct map_entry **sorted = scratch->block = map_sorted(objects);
    lua_Integer count = 0;

    push_array(L, 0);
    for (size_t i = 0; i < objects->count; i++) {
        if (text_starts_with(sorted[i]->key, prefix)) {
            scratch->buffer.size = 0;
            cache_trim(&scratch->buffer, sorted[i]->value, target.api_version, target.kind, keep);
            push_object(L, packed_in(&scratch->buffer, 0));
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}
