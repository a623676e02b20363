#include "deployer/last_good.h"

#include <string.h>

#include "deployer/backoff.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/watch.h"

#define TYPE "techzone.ibm.com/policy"
#define DIGEST "techzone.ibm.com/policy-digest"
#define PATHS "techzone.ibm.com/policy-paths" /* as JSON, the names of the files whose keys differ from them */
#define REASON "techzone.ibm.com/in-force-because"
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define LONGEST_KEY 253
#define LARGEST_SECRET MIB

static const struct backoff_curve REST = {.first = 0.5, .factor = 2, .longest = 30, .least = 1, .most = 1.5};

struct last_good {
    struct kube *kube;
    const char *namespace, *name;
    struct subscription subscription;
    struct timer *changed;
    bool listed;
    unsigned changes;

    json_object *wanted; /* NULL unless this process keeps the copy */
    struct kube_call *call;
    struct timer *next_check;
    bool resting;    /* after a write, so that two writers who disagree do not spin */
    bool superseded; /* another policy came during the write */
    unsigned failures;
};

/* NULL if there is none. The caller releases it. */
static json_object *stored_secret(const struct last_good *copy)
{
    struct map_entry *entry = map_next(watch_objects(copy->subscription.watch), NULL);

    return entry ? packed_to_json(entry->value) : NULL;
}

static const char *annotation(json_object *secret, const char *key)
{
    return json_object_get_string(json_object_object_get(json_at(secret, "metadata.annotations"), key));
}

static void annotate(json_object *secret, const char *key, const char *text)
{
    struct buffer valid = {0};

    if (!json_at(secret, "metadata.annotations"))
        json_set(secret, "metadata.annotations", json_object_new_object());
    text_add_utf8(&valid, text, strlen(text));
    json_object_object_add(json_at(secret, "metadata.annotations"), key, json_object_new_string(buffer_text(&valid)));
    buffer_clear(&valid);
}

/* A policy that is too large gets no files. Its digest still replaces an older copy, which may lack a denial. */
static void add_files(json_object *secret, const struct scripts *files)
{
    json_object *data = json_object_new_object(), *paths = json_object_new_object();
    size_t size = 0;

    MAP_EACH (entry, &files->files) {
        const struct script *script = entry->value;
        const char *key = entry->key;
        char digest[SHA256_HEX_SIZE];
        struct buffer encoded = {0};

        if ((size += script->text.size) > LARGEST_SECRET)
            break;
        if (key[strspn(key, KEY_CHARACTERS)] || strlen(key) > LONGEST_KEY) {
            text_sha256(digest, key, strlen(key));
            key = digest;
        }
        if (!text_equal(key, script->origin))
            json_object_object_add(paths, key, json_object_new_string(script->origin));
        text_add_base64(&encoded, buffer_text(&script->text), script->text.size);
        json_object_object_add(data, key, json_object_new_string(buffer_text(&encoded)));
        buffer_clear(&encoded);
    }
    if (size > LARGEST_SECRET)
        LOG(LOG_WARN, "the policy is over 1 MiB, so its last good copy does not outlast a restart", NULL);
    else if (files->files.count)
        json_set(secret, "data", json_object_get(data));
    if (json_object_object_length(paths))
        annotate(secret, PATHS, json_text(paths));
    json_object_put(data);
    json_object_put(paths);
}

static bool read_files(json_object *secret, struct scripts *files, struct failure *failure)
{
    const char *listed = annotation(secret, PATHS);
    json_object *data = json_at(secret, "data"), *paths = NULL;
    char digest[SHA256_HEX_SIZE];

    if (listed)
        json_parse(&paths, listed, strlen(listed), failure);
    if (json_object_is_type(data, json_type_object)) {
        json_object_object_foreach (data, key, value) {
            const char *path = json_object_get_string(json_object_object_get(paths, key));
            struct buffer text = {0};

            text_add_base64_decoded(&text, json_object_get_string(value), (size_t)json_object_get_string_len(value));
            scripts_add(files, path ? path : key, buffer_text(&text), text.size, failure);
            buffer_clear(&text);
        }
    }
    json_object_put(paths);
    scripts_digest(digest, files);
    return !failed(failure) && text_equal(digest, annotation(secret, DIGEST));
}

bool last_good_differs(const struct last_good *copy, const struct scripts *files)
{
    json_object *secret = stored_secret(copy);
    char digest[SHA256_HEX_SIZE];

    scripts_digest(digest, files);
    bool differs = secret && !text_equal(digest, annotation(secret, DIGEST));
    json_object_put(secret);
    return differs;
}

bool last_good_read(const struct last_good *copy, struct scripts *files, struct failure *failure)
{
    json_object *secret = stored_secret(copy);

    if (!copy->listed)
        fail(failure, "Forbidden", "the operator may not watch Secret %s/%s", copy->namespace, copy->name);
    else if (!secret)
        fail(failure, "NotFound", "there is no Secret %s/%s", copy->namespace, copy->name);
    else if (!read_files(secret, files, failure))
        fail(failure, "Invalid", "Secret %s/%s was edited, or the policy was too large for it", copy->namespace,
             copy->name);
    json_object_put(secret);
    return !failed(failure);
}

static void on_written(void *argument)
{
    struct last_good *copy = argument;
    const struct failure *failure = &kube_reply(copy->call)->failure;

    /* Those two mean that the watch is behind. */
    if (failed(failure) && failure->status != 409 && failure->status != 404) {
        LOG(LOG_ERROR, "cannot store the last good policy", "error", failure->message);
        kube_record(copy->kube, &(struct kube_event){copy->wanted, true, "PolicyNotStored", failure->message});
    }
    copy->failures = failed(failure) ? copy->failures + 1 : 0;
    kube_call_free(copy->call);
    copy->call = NULL;
    copy->resting = !copy->superseded;
    timer_start(copy->next_check, copy->resting ? backoff_wait(&REST, copy->failures + 1) : 0);
}

static bool is_current(json_object *stored, json_object *wanted)
{
    const char *reason = annotation(stored, REASON), *wanted_reason = annotation(wanted, REASON);

    return text_equal(annotation(stored, DIGEST), annotation(wanted, DIGEST)) &&
           text_equal(reason ? reason : "", wanted_reason ? wanted_reason : "") &&
           json_object_equal(json_at(stored, "data"), json_at(wanted, "data"));
}

static void check(void *argument)
{
    struct last_good *copy = argument;

    copy->resting = false;
    if (!copy->wanted || copy->call || !last_good_is_known(copy))
        return;
    json_object *stored = stored_secret(copy);
    copy->superseded = false;
    if (!is_current(stored, copy->wanted)) {
        const char *version = json_string_at(stored, "metadata.resourceVersion");

        json_set_string(copy->wanted, "metadata.resourceVersion", version ? version : "");
        copy->call =
            kube_start(copy->kube, &(struct kube_request){
                                       .method = stored ? "PUT" : "POST",
                                       .target = {"v1", "Secret", copy->namespace, stored ? copy->name : NULL, NULL},
                                       .body = json_text(copy->wanted),
                                       .packed = true,
                                       .done = on_written,
                                       .argument = copy,
                                   });
    }
    json_object_put(stored);
}

void last_good_keep(struct last_good *copy, const struct scripts *files, const char *reason)
{
    json_object *secret = json_object_new_object();
    char digest[SHA256_HEX_SIZE];

    scripts_digest(digest, files);
    json_set_string(secret, "apiVersion", "v1");
    json_set_string(secret, "kind", "Secret");
    json_set_string(secret, "type", TYPE);
    json_set_string(secret, "metadata.namespace", copy->namespace);
    json_set_string(secret, "metadata.name", copy->name);
    annotate(secret, DIGEST, digest);
    if (reason)
        annotate(secret, REASON, reason);
    add_files(secret, files);
    json_object_put(copy->wanted);
    copy->wanted = secret;
    copy->superseded = true;
    check(copy);
}

static void on_state(void *argument)
{
    struct last_good *copy = argument;

    copy->listed |= watch_state(copy->subscription.watch) == WATCH_SYNCED;
    timer_start(copy->changed, 0);
    if (!copy->resting)
        timer_start(copy->next_check, 0);
}

static void on_secret(void *argument, const char *key, const struct packed *object, enum watch_change change)
{
    struct last_good *copy = argument;

    (void)key, (void)object, (void)change;
    copy->changes += copy->listed;
    on_state(copy);
}

struct last_good *last_good_new(struct kube *kube, const char *namespace, const char *name, struct timer *changed)
{
    struct last_good *copy = mem_zeroed(sizeof *copy);

    *copy = (struct last_good){.kube = kube, .namespace = namespace, .name = name, .changed = changed};
    copy->next_check = timer_new(check, copy);
    copy->subscription = (struct subscription){.changed = on_secret, .state_changed = on_state, .argument = copy};
    watch_subscribe(&copy->subscription, kube, &(struct watch_spec){"v1", "Secret", namespace, .name = name});
    return copy;
}

bool last_good_is_known(const struct last_good *copy)
{
    return copy->listed || watch_state(copy->subscription.watch) == WATCH_FORBIDDEN;
}

unsigned last_good_changes(const struct last_good *copy)
{
    return copy->changes;
}

bool last_good_is_writing(const struct last_good *copy)
{
    return copy->call || copy->superseded;
}

void last_good_free(struct last_good *copy)
{
    watch_unsubscribe(&copy->subscription);
    kube_call_free(copy->call);
    timer_free(copy->next_check);
    json_object_put(copy->wanted);
    free(copy);
}
