#include "reads.h"

#include <string.h>

#include "deployer/log.h"
#include "kube_binding.h"

/* Names a read. The first `size` bytes of `key` are an object's key, "namespace/" for a list of one namespace, or ""
 * for a list of all. */
static char *topic_of(const char *api_version, const char *kind, const char *key, size_t size, const char *term)
{
    return mem_format("%s %s %.*s%s%s", api_version, kind, (int)size, key, term ? " " : "", term ? term : "");
}

void reads_add(struct wiring *wiring, const char *reader, const struct kube_target *target, const char *term)
{
    /* An object that has gone has no next reconcile to free the record. */
    if (!map_get(watch_objects(wiring->subscriptions[0].watch), reader))
        return;
    char *key = cache_key(target->namespace, target->name ? target->name : "");
    char *topic = topic_of(target->api_version, target->kind, key, strlen(key), term);
    relation_add(term ? &wiring->term_reads : &wiring->reads, reader, topic);
    free(topic);
    free(key);
}

static void wake_readers(const struct wire *wire, const char *key, size_t size, const char *term,
                         unsigned long long version)
{
    const struct wiring *wiring = wire->wiring;
    char *topic = topic_of(wire->watch->spec.api_version, wire->watch->spec.kind, key, size, term);

    MAP_EACH (reader, relation_keys(term ? &wiring->term_reads : &wiring->reads, topic))
        if (wiring->queue)
            queue_tell(wiring->queue, reader->key, LANE_CHANGED, version);
    free(topic);
}

static void wake_listers(const struct wire *wire, const char *key, const char *term, unsigned long long version)
{
    const char *slash = strchr(key, '/');

    wake_readers(wire, key, 0, term, version);
    if (slash)
        wake_readers(wire, key, (size_t)(slash + 1 - key), term, version);
}

static void wake_term_readers(const struct wire *wire, const char *key, unsigned long long version)
{
    if (wire->wiring->term_reads.by_key.count)
        MAP_EACH (term, relation_terms(&wire->index, key))
            wake_listers(wire, key, term->key, version);
}

struct indexing {
    struct wire *wire;
    const char *key;
    const struct packed *object;
};

static int add_terms(lua_State *L)
{
    const struct indexing *indexing = lua_touserdata(L, 1);
    const struct declared_watch *watch = indexing->wire->watch;
    struct scratch *trimmed = push_scratch(L);

    cache_trim(&trimmed->buffer, indexing->object, watch->spec.api_version, watch->spec.kind, watch->index_keep);
    lua_rawgeti(L, LUA_REGISTRYINDEX, watch->index);
    lua_rawgeti(L, LUA_REGISTRYINDEX, watch->primitives);
    push_object(L, packed_in(&trimmed->buffer, 0));
    lua_call(L, 2, 1);
    if (lua_isnil(L, 3))
        return 0;
    if (!lua_istable(L, 3))
        return luaL_error(L, "index must return a list of strings, or nothing");
    for (lua_pushnil(L); lua_next(L, 3); lua_pop(L, 1)) {
        if (!lua_isinteger(L, -2) || lua_type(L, -1) != LUA_TSTRING)
            return luaL_error(L, "index must return a list of strings, or nothing");
        relation_add(&indexing->wire->index, indexing->key, lua_tostring(L, -1));
    }
    return 0;
}

static const struct map *objects_of(const struct wire *wire)
{
    return watch_objects(wire->wiring->subscriptions[wire - wire->wiring->wires].watch);
}

/* Gives a stale object its present terms, and wakes the readers of those that it had. If that fails, it stays stale. */
static bool reindex(struct wire *wire, const char *key, unsigned long long version, struct failure *failure)
{
    const struct declaration *declaration = wire->wiring->declaration;
    struct indexing indexing = {wire, key, map_get(objects_of(wire), key)};
    struct task_scope scope = {.controller = declaration->name, .key = key};

    wake_term_readers(wire, key, version);
    relation_remove_key(&wire->index, key);
    if (indexing.object && !task_run(declaration->vm, &scope, add_terms, &indexing, failure)) {
        LOG(LOG_ERROR, "an index function failed", "controller", declaration->name, "object", key, "error",
            failure->message);
        failure->retryable = true;
        return false;
    }
    map_remove(&wire->stale, key);
    return true;
}

const struct map *reads_look_up(struct wire *wire, const char *term, struct failure *failure)
{
    if (!wire->is_indexed)
        MAP_EACH (entry, objects_of(wire))
            map_put(&wire->stale, entry->key, wire);
    wire->is_indexed = true;
    MAP_EACH (entry, &wire->stale) {
        const struct packed *object = map_get(objects_of(wire), entry->key);

        if (!reindex(wire, entry->key, object ? cache_version(object) : 0, failure))
            return NULL;
    }
    map_clear(&wire->stale, NULL); /* or each look-up would walk the empty buckets */
    return relation_keys(&wire->index, term);
}

void reads_note_write(struct wire *wire, const char *key)
{
    if (wire->is_indexed)
        map_put(&wire->stale, key, wire);
}

/* While nobody waits on a term, the index function is not called until the next look-up. */
void reads_note_change(struct wire *wire, const char *key, unsigned long long version)
{
    struct failure failure;

    if (wire->wiring->reads.by_key.count) {
        wake_readers(wire, key, strlen(key), NULL, version);
        wake_listers(wire, key, NULL, version);
    }
    reads_note_write(wire, key);
    bool is_due = wire->wiring->term_reads.by_key.count || !map_get(objects_of(wire), key);
    if (wire->is_indexed && is_due && reindex(wire, key, version, &failure))
        wake_term_readers(wire, key, version);
}
