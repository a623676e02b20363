/*
 * A watch lists its kind, then follows the stream of changes from the list's resourceVersion.
 *
 *   STARTING    No list has been answered yet. Controllers wait for this to end.
 *   SYNCED      The cache holds a whole list and the changes since. A stream that ends or breaks is resumed. After an
 *               error from the server the kind is listed again, and the old cache is served meanwhile.
 *   ABSENT      The cluster does not serve the kind, so the cache is empty.
 *   FORBIDDEN   The server refuses the watch: the operator lacks the right, or the selector is malformed.
 *   FAILING     The last list failed for another reason.
 *
 * From the last three it lists again, with back-off and for ever, and a list that succeeds leads to SYNCED.
 *
 * Subscribers can rely on this:
 *   - The cache has changed before they are told of the change.
 *   - A new list replaces the cache all at once, and they are told of each difference, deletions included.
 *   - An event never takes a cached object back to an older version, and only the first list may be a stale one.
 *   - The operator's own update of a cached object shows at once, before its event comes.
 */
#include "deployer/watch.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "client.h"
#include "deployer/backoff.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/scope.h"
#include "deployer/text.h"

#define DEFAULT_RENEW 60.0
#define SHORTEST_STREAM 1.0
#define RESET_BACKOFF_AFTER 120.0

static const struct backoff_curve RETRY = {.first = 0.8, .factor = 2, .longest = 15, .least = 1, .most = 2};
static const struct backoff_curve RETRY_ABSENT = {.first = 0.8, .factor = 2, .longest = 5, .least = 1, .most = 2};
/* Its longest wait is shorter than RESET_BACKOFF_AFTER, or a refusal that lasts would reset its own back-off. */
static const struct backoff_curve RETRY_REFUSED = {.first = 0.8, .factor = 2, .longest = 50, .least = 1, .most = 1.5};

struct watch {
    struct kube *kube;
    json_object *identity; /* owns the strings of the spec */
    struct watch_spec spec;
    char *field_selector;
    struct list subscriptions;
    enum watch_state state;
    struct map objects, listed;

    char *resource_version; /* to resume from; NULL when a list is due */
    struct kube_list *list;
    struct kube_call *stream;
    size_t scanned; /* bytes of the stream's text that are known to hold no line break */
    double stream_started_at, failed_at;
    bool stream_had_events;
    unsigned failures;
    struct timer *delay;
    struct waiter for_kind;
};

/* In `listed`, it marks an object that equals the cached one, so that a new list does not double the memory. */
static char unchanged;

static void notify(struct watch *watch, const char *key, const struct packed *object, enum watch_change change)
{
    LIST_EACH (link, &watch->subscriptions) {
        struct subscription *subscription = link->owner;

        subscription->changed(subscription->argument, key, object, change);
    }
}

static void set_state(struct watch *watch, enum watch_state state)
{
    if (watch->state == state)
        return;
    watch->state = state;
    LIST_EACH (link, &watch->subscriptions) {
        struct subscription *subscription = link->owner;

        subscription->state_changed(subscription->argument);
    }
}

/* The listed objects replace the cache, and subscribers hear of the differences. */
static void adopt_list(struct watch *watch)
{
    struct map old = watch->objects;

    watch->objects = watch->listed;
    watch->listed = (struct map){0};
    MAP_EACH (entry, &watch->objects)
        if (entry->value == &unchanged)
            entry->value = map_get(&old, entry->key);
    MAP_EACH (entry, &old) {
        const struct packed *is = map_get(&watch->objects, entry->key);

        if (!is || !cache_same_uid(is, entry->value))
            notify(watch, entry->key, entry->value, WATCH_WENT);
    }
    MAP_EACH (entry, &watch->objects) {
        const struct packed *was = map_get(&old, entry->key);

        if (was == entry->value)
            map_remove(&old, entry->key);
        else
            notify(watch, entry->key, entry->value, was ? WATCH_CHANGED : WATCH_CAME);
    }
    map_clear(&old, free);
}

static void free_listed(void *object)
{
    if (object != &unchanged)
        free(object);
}

static void discard_listed(void *watch)
{
    map_clear(&((struct watch *)watch)->listed, free_listed);
}

static void stop_requests(struct watch *watch)
{
    kube_list_free(watch->list);
    kube_call_free(watch->stream);
    watch->list = NULL;
    watch->stream = NULL;
    discard_listed(watch);
    waiter_leave(&watch->for_kind);
}

static void retry_now(void *argument)
{
    timer_start(((struct watch *)argument)->delay, 0);
}

static void retry_later(struct watch *watch, struct failure failure)
{
    bool absent = failure_is(&failure, "NoSuchKind"), expired = failure_is(&failure, "Expired");
    bool listing = watch->list != NULL, forbidden = failure_is(&failure, "Forbidden");
    bool malformed = listing && failure.status == 400; /* a bad selector, which must not fail readiness */
    const struct backoff_curve *curve = absent ? &RETRY_ABSENT : forbidden || malformed ? &RETRY_REFUSED : &RETRY;

    if (!(failure.status == 429 || (failure.retryable && !failure.status && !absent)))
        mem_replace(&watch->resource_version, NULL); /* only a lost connection or a 429 may resume */
    stop_requests(watch);
    if (clock_steady() - watch->failed_at > RESET_BACKOFF_AFTER)
        watch->failures = 0;
    watch->failed_at = clock_steady();
    watch->failures++;
    timer_start(watch->delay, expired && watch->failures == 1 ? 0 : backoff_wait(curve, watch->failures));
    if (forbidden) { /* said once, since an install may withhold the rights for what it does not use */
        LOG(watch->spec.optional || watch->state == WATCH_FORBIDDEN ? LOG_DEBUG : LOG_WARN,
            "a watch is forbidden, and starts once it is allowed", "kind", watch->spec.kind, "error", failure.message);
        set_state(watch, WATCH_FORBIDDEN);
        return;
    }
    if (malformed) {
        LOG(LOG_ERROR, "the server refuses a watch as malformed", "kind", watch->spec.kind, "error", failure.message);
        set_state(watch, WATCH_FORBIDDEN);
        return;
    }
    if (!absent) {
        LOG(expired ? LOG_DEBUG : LOG_WARN, "a watch failed and will be retried", "kind", watch->spec.kind, "error",
            failure.message);
        if (listing)
            set_state(watch, WATCH_FAILING);
        return;
    }
    if (watch->state != WATCH_ABSENT)
        LOG(LOG_INFO, "a kind is not installed, and is watched once it is", "apiVersion", watch->spec.api_version,
            "kind", watch->spec.kind);
    waiter_join(&watch->for_kind, &watch->kube->kind_waiters, retry_now, watch);
    adopt_list(watch);
    set_state(watch, WATCH_ABSENT);
}

static void store_change(struct watch *watch, const struct packed *whole, bool deleted)
{
    struct buffer trimmed = {0};

    cache_trim(&trimmed, whole, watch->spec.api_version, watch->spec.kind, watch->spec.keep);
    const struct packed *object = packed_in(&trimmed, 0);
    char *key = cache_key_of(object);
    const struct packed *old = map_get(&watch->objects, key);
    unsigned long long version = cache_version(object);
    enum watch_change change = deleted ? WATCH_WENT : old ? WATCH_CHANGED : WATCH_CAME;

    if (deleted)
        free(map_remove(&watch->objects, key));
    else if (!old || !version || version > cache_version(old)) /* else our own write is ahead of the stream */
        free(map_put(&watch->objects, key, packed_copy(object)));
    notify(watch, key, object, change);
    buffer_clear(&trimmed);
    free(key);
}

static bool fail_with_status(struct failure *failure, const struct packed *status)
{
    json_object *tree = packed_to_json(status);

    kube_fail_status(failure, tree);
    json_object_put(tree);
    return false;
}

static bool handle_event(struct watch *watch, const struct packed *event, struct failure *failure)
{
    const struct packed *object = packed_at(event, "object"), *metadata = packed_at(object, "metadata");
    const char *type = packed_string_at(event, "type"), *name = packed_string_at(metadata, "name");
    const char *version = packed_string_at(metadata, "resourceVersion");
    bool bookmark = text_equal(type, "BOOKMARK");

    if (text_equal(type, "ERROR"))
        return fail_with_status(failure, object);
    if (!type || !version || (!bookmark && !name))
        return fail(failure, "BadReply", "a watch event is malformed");
    mem_replace(&watch->resource_version, version);
    watch->stream_had_events = true;
    if (!bookmark && scope_holds(watch->spec.scope, watch->spec.kind, packed_string_at(metadata, "namespace"), name))
        store_change(watch, object, text_equal(type, "DELETED"));
    return true;
}

static bool handle_lines(struct watch *watch, struct failure *failure)
{
    struct buffer *text = kube_reply(watch->stream)->text;
    size_t start = 0;
    const char *end;

    while (text && (end = memchr(buffer_text(text) + watch->scanned, '\n', text->size - watch->scanned))) {
        struct buffer event = {0};

        watch->scanned = (size_t)(end - text->data) + 1;
        bool handled =
            packed_from_json(&event, text->data + start, watch->scanned - start, "object." KUBE_UNREAD, failure) &&
            handle_event(watch, packed_in(&event, 0), failure);
        buffer_clear(&event);
        if (!handled)
            return false;
        start = watch->scanned;
    }
    if (text) {
        buffer_drop_front(text, start);
        watch->scanned = text->size;
    }
    return true;
}

static void on_stream_text(void *argument)
{
    struct failure failure;

    if (!handle_lines(argument, &failure))
        retry_later(argument, failure);
}

static void on_stream_end(void *argument)
{
    struct watch *watch = argument;
    struct failure failure = kube_reply(watch->stream)->failure;

    if (handle_lines(watch, &failure) && !failed(&failure) && !watch->stream_had_events &&
        clock_steady() - watch->stream_started_at < SHORTEST_STREAM)
        fail_retryable(&failure, "Unavailable", "the watch ended at once");
    if (failed(&failure))
        retry_later(watch, failure);
    else
        timer_start(watch->delay, 0);
}

static void start_stream(struct watch *watch)
{
    const struct watch_spec *spec = &watch->spec;
    double renew = spec->renew > 0 ? spec->renew : DEFAULT_RENEW, seconds = ceil(renew * random_between(0.75, 1.25));
    const char *namespace = spec->namespace ? spec->namespace : scope_only(spec->scope);
    struct buffer query = {0};

    buffer_add_format(&query, "watch=1&allowWatchBookmarks=true&timeoutSeconds=%.0f", seconds);
    kube_query_add(&query, "resourceVersion", watch->resource_version);
    kube_query_add(&query, "labelSelector", spec->label_selector);
    kube_query_add(&query, "fieldSelector", watch->field_selector);
    watch->scanned = 0;
    watch->stream_had_events = false;
    watch->stream_started_at = clock_steady();
    watch->stream = kube_start(watch->kube, &(struct kube_request){
                                                .method = "GET",
                                                .target = {spec->api_version, spec->kind, namespace, NULL, NULL},
                                                .query = query.data,
                                                .timeout = seconds + 1 + renew / 6,
                                                .progress = on_stream_text,
                                                .done = on_stream_end,
                                                .argument = watch,
                                            });
    buffer_clear(&query);
}

static void on_item(void *argument, const struct packed *object)
{
    struct watch *watch = argument;
    char *key = cache_key_of(object);
    const struct packed *old = map_get(&watch->objects, key);

    free_listed(
        map_put(&watch->listed, key, old && packed_equal(old, object) ? &unchanged : (void *)packed_copy(object)));
    free(key);
}

static void on_listed(void *argument, const struct failure *failure, const char *resource_version)
{
    struct watch *watch = argument;

    if (failure) {
        retry_later(watch, *failure);
        return;
    }
    mem_replace(&watch->resource_version, resource_version ? resource_version : "");
    adopt_list(watch);
    set_state(watch, WATCH_SYNCED);
    timer_start(watch->delay, 0);
}

static void connect_watch(void *argument)
{
    struct watch *watch = argument;
    const struct watch_spec *spec = &watch->spec;

    stop_requests(watch);
    if (watch->resource_version)
        start_stream(watch);
    else
        watch->list =
            kube_list_start(watch->kube, &(struct kube_list_request){
                                             .target = {spec->api_version, spec->kind, spec->namespace, NULL, NULL},
                                             .label_selector = spec->label_selector,
                                             .field_selector = watch->field_selector,
                                             .scope = spec->scope,
                                             .keep = spec->keep,
                                             /* Only the first list may be stale: a later one could undo changes. */
                                             .may_lag = watch->state == WATCH_STARTING,
                                             .item = on_item,
                                             .discard = discard_listed,
                                             .done = on_listed,
                                             .argument = watch,
                                         });
}

static json_object *identify(const struct watch_spec *spec)
{
    json_object *identity = json_object_new_object();

    json_set_string(identity, "apiVersion", spec->api_version);
    json_set_string(identity, "kind", spec->kind);
    json_set_string(identity, "namespace", spec->namespace);
    json_set_string(identity, "name", spec->name);
    json_set_string(identity, "labels", spec->label_selector);
    json_set_string(identity, "fields", spec->field_selector);
    json_set_string(identity, "scope", spec->namespace ? NULL : spec->scope);
    json_set(identity, "keep", json_object_get(spec->keep));
    json_set(identity, "renew", json_object_new_double(spec->renew));
    json_set(identity, "optional", json_object_new_boolean(spec->optional));
    return identity;
}

static struct watch *watch_new(struct kube *kube, json_object *identity)
{
    struct watch *watch = mem_zeroed(sizeof *watch);
    const struct watch_spec *spec = &watch->spec;

    watch->kube = kube;
    watch->identity = json_object_get(identity);
    watch->spec = (struct watch_spec){json_string_at(identity, "apiVersion"),
                                      json_string_at(identity, "kind"),
                                      json_string_at(identity, "namespace"),
                                      json_string_at(identity, "name"),
                                      json_string_at(identity, "labels"),
                                      json_string_at(identity, "fields"),
                                      json_string_at(identity, "scope"),
                                      json_at(identity, "keep"),
                                      json_object_get_double(json_at(identity, "renew")),
                                      json_true_at(identity, "optional")};
    watch->field_selector = spec->name ? mem_format("metadata.name=%s%s%s", spec->name, spec->field_selector ? "," : "",
                                                    spec->field_selector ? spec->field_selector : "")
                                       : mem_string(spec->field_selector);
    watch->delay = timer_new(connect_watch, watch);
    timer_start(watch->delay, 0);
    map_put(&kube->watches, json_text(identity), watch);
    return watch;
}

void watch_subscribe(struct subscription *subscription, struct kube *kube, const struct watch_spec *spec)
{
    json_object *identity = identify(spec);
    struct watch *shared = map_get(&kube->watches, json_text(identity));

    subscription->watch = shared ? shared : watch_new(kube, identity);
    list_append(&subscription->watch->subscriptions, &subscription->link, subscription);
    json_object_put(identity);
}

void watch_unsubscribe(struct subscription *subscription)
{
    struct watch *watch = subscription->watch;

    list_remove(&subscription->link);
    subscription->watch = NULL;
    if (!watch || list_first(&watch->subscriptions))
        return;
    map_remove(&watch->kube->watches, json_text(watch->identity));
    stop_requests(watch);
    timer_free(watch->delay);
    map_clear(&watch->objects, free);
    json_object_put(watch->identity);
    free(watch->resource_version);
    free(watch->field_selector);
    free(watch);
}

static void note_write(struct watch *watch, const char *key, const struct packed *object)
{
    const struct packed *old = map_get(&watch->objects, key);
    struct buffer trimmed = {0};

    /* Only what is cached already: whether a new object matches the selectors is for the server to say. */
    if (old && cache_version(object) > cache_version(old) && cache_same_uid(old, object)) {
        cache_trim(&trimmed, object, watch->spec.api_version, watch->spec.kind, watch->spec.keep);
        free(map_put(&watch->objects, key, packed_copy(packed_in(&trimmed, 0))));
        buffer_clear(&trimmed);
        LIST_EACH (link, &watch->subscriptions) {
            struct subscription *subscription = link->owner;

            if (subscription->written)
                subscription->written(subscription->argument, key);
        }
    }
}

void watches_note_write(struct kube *kube, const struct packed *object)
{
    const char *api_version = packed_string_at(object, "apiVersion"), *kind = packed_string_at(object, "kind");

    if (!packed_string_at(object, "metadata.name"))
        return;
    char *key = cache_key_of(object);
    MAP_EACH (entry, &kube->watches) {
        struct watch *watch = entry->value;

        if (text_equal(watch->spec.kind, kind) && text_equal(watch->spec.api_version, api_version))
            note_write(watch, key, object);
    }
    free(key);
}

enum watch_state watch_state(const struct watch *watch)
{
    return watch->state;
}

const struct watch_spec *watch_spec(const struct watch *watch)
{
    return &watch->spec;
}

const struct map *watch_objects(const struct watch *watch)
{
    return &watch->objects;
}
