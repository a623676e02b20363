#include "deployer/policy.h"

#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include "deployer/last_good.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/metrics.h"
#include "deployer/task.h"
#include "deployer/text.h"
#include "deployer/watch.h"
#include "deployer/worker.h"

#define CONFIG_MAP "itz-deployer-policies"
/* One for each source, so that a folder's policy never stands in for the ConfigMap's. */
#define CONFIG_MAP_COPY "itz-deployer-policies-last-good"
#define FOLDER_COPY "itz-deployer-policy-dir-last-good"
#define POLL_SECONDS 0.25
#define RENEW_POLL_SECONDS 0.1
#define TIDY_SECONDS 20.0
#define SETTLE_SECONDS 0.1 /* an editor may take several steps to save */

static const struct metric LOADS = {.name = "itz_deployer_policy_loads_total",
                                    .help = "Loads of the site's policy, by result."};
static const struct metric BROKEN = {
    "itz_deployer_policy_broken", "1 while the site's policy does not load or has vanished.", METRIC_GAUGE, {0}};
static const struct metric FALLBACK = {
    "itz_deployer_policy_fallback", "1 while the last good policy is in force in its place.", METRIC_GAUGE, {0}};

/* The site's files at one moment, or why they cannot be read. If they have vanished, the failure is Absent. */
struct reading {
    struct scripts files;
    struct failure failure;
    char digest[SHA256_HEX_SIZE];
};

/* Where the policy in force came from. */
enum origin {
    UNLOADED,  /* none loads, so the bundled one runs and starts nothing */
    NO_POLICY, /* the site has never had one */
    SOURCE,    /* the ConfigMap or the folder, though that may have changed since */
    COPY,
};

struct policy {
    const struct host *host;
    const struct scripts *bundled;
    const char *folder;
    struct controllers *controllers;

    struct subscription subscription;
    json_object *config_map; /* NULL while there is none */
    struct reading polled;   /* the worker's, while it reads the folder */
    bool had_files;          /* the worker's too */
    char seen[SHA256_HEX_SIZE], tried[SHA256_HEX_SIZE];
    struct failure fault; /* of the newest files */
    struct timer *look, *settle, *renew, *tidy;

    struct last_good *copy;
    unsigned copy_changes; /* those that are older than the policy in force */

    struct scripts in_force;
    enum origin origin;
    struct failure blocker;         /* why it is UNLOADED */
    char reported[SHA256_HEX_SIZE]; /* a digest of the last report */
    bool leading;
    struct vm *vm;
};

static void seal(struct reading *reading)
{
    if (failed(&reading->failure))
        text_sha256(reading->digest, reading->failure.message, strlen(reading->failure.message));
    else
        scripts_digest(reading->digest, &reading->files);
}

static bool install(struct policy *policy, struct vm *vm, bool changed, struct failure *failure)
{
    if (!controllers_load(policy->controllers, vm, changed, failure)) {
        vm_release(vm);
        return false;
    }
    if (policy->vm)
        vm_on_exhaustion(policy->vm, NULL);
    vm_release(policy->vm);
    vm_on_exhaustion(policy->vm = vm, policy->renew);
    return true;
}

static void reinstall(struct policy *policy, bool changed)
{
    const char *fault = policy->origin == UNLOADED ? policy->blocker.message : NULL;
    struct failure failure = {0};

    if (!install(policy, vm_new(policy->host, policy->bundled, &policy->in_force, fault), changed, &failure))
        LOG(LOG_ERROR, "cannot load the bundled policy", "error", failure.message);
}

/* Policy that hoards memory between calls would fail every reconcile, so its state is thrown away. */
static void renew(void *argument)
{
    struct policy *policy = argument;

    if (tasks_hold_much_memory()) {
        timer_start(policy->renew, RENEW_POLL_SECONDS);
    } else if (vm_is_crowded(policy->vm)) {
        LOG(LOG_WARN, "the policy keeps too much memory, and is loaded again", NULL);
        METRIC(&LOADS, 1, "result", "renewed");
        reinstall(policy, false);
    }
}

/* Lua collects only as it allocates, and malloc keeps what is freed. So one large release would stay resident. */
static void tidy(void *argument)
{
    struct policy *policy = argument;

    if (policy->vm)
        lua_gc(vm_state(policy->vm), LUA_GCCOLLECT);
    malloc_trim(0);
    timer_start(policy->tidy, TIDY_SECONDS);
}

static int log_replacements(lua_State *L)
{
    vm_push_module(L, SITE_FILES_MODULE);
    for (lua_Integer i = 1; lua_rawgeti(L, 2, i) == LUA_TTABLE; i++, lua_settop(L, 2)) {
        lua_getfield(L, 3, "file");
        lua_getfield(L, 3, "internal");
        bool internal = lua_toboolean(L, 5);
        LOG(internal ? LOG_WARN : LOG_INFO,
            internal ? "the policy replaces an internal file" : "the policy replaces a public file", "file",
            lua_tostring(L, 4));
    }
    return 0;
}

/* Takes over the files if they load. */
static bool put_in_force(struct policy *policy, struct scripts *files, enum origin origin, struct failure *failure)
{
    if (!install(policy, vm_new(policy->host, policy->bundled, files, NULL), true, failure))
        return false;
    task_run(policy->vm, &(struct task_scope){0}, log_replacements, NULL, &(struct failure){0});
    scripts_clear(&policy->in_force);
    policy->in_force = *files;
    policy->origin = origin;
    *files = (struct scripts){0};
    return true;
}

/* An absent policy is no fault where the last good one was empty. */
static bool is_broken(const struct policy *policy)
{
    return failed(&policy->fault) &&
           !(failure_is(&policy->fault, "Absent") && policy->origin != UNLOADED && !policy->in_force.files.count);
}

static void record(const struct policy *policy, bool warning, const char *reason, const char *message)
{
    if (!policy->leading || policy->folder || !(policy->config_map || warning))
        return;
    json_object *subject = policy->config_map ? json_object_get(policy->config_map) : json_object_new_object();
    json_set_string(subject, "apiVersion", "v1");
    json_set_string(subject, "kind", "ConfigMap");
    json_set_string(subject, "metadata.namespace", policy->host->namespace);
    json_set_string(subject, "metadata.name", CONFIG_MAP);
    kube_record(policy->host->kube, &(struct kube_event){subject, warning, reason, message});
    json_object_put(subject);
}

static void report_fault(const struct policy *policy)
{
    bool absent = failure_is(&policy->fault, "Absent");
    const char *version = vm_policy_version(policy->vm);
    char *message;

    if (policy->origin == UNLOADED) {
        LOG(LOG_ERROR, "policy rejected; no run starts", "error", policy->blocker.message);
        message = mem_format("No run starts: %s", policy->blocker.message);
    } else {
        LOG(LOG_ERROR, absent ? "policy absent; the last good one stays" : "policy rejected; the last good one stays",
            "error", policy->fault.message, "version", version);
        message = mem_format("The last good policy, version %s, stays in force: %s", version, policy->fault.message);
    }
    record(policy, true, absent ? "PolicyAbsent" : "PolicyRejected", message);
    free(message);
}

/* Says what is in force and stores it, once for each state. */
static void report(struct policy *policy)
{
    bool broken = is_broken(policy);
    char *state = mem_format("%s %d %d %s %s", policy->tried, policy->leading, policy->origin,
                             vm_policy_version(policy->vm), policy->origin == UNLOADED ? policy->blocker.message : "");
    char digest[SHA256_HEX_SIZE];

    text_sha256(digest, state, strlen(state));
    free(state);
    if (text_equal(digest, policy->reported))
        return;
    memcpy(policy->reported, digest, sizeof digest);
    METRIC(&BROKEN, broken, NULL);
    METRIC(&FALLBACK, broken && policy->origin != UNLOADED, NULL);
    if (broken)
        report_fault(policy);
    if (policy->leading && (policy->origin == SOURCE || policy->origin == COPY))
        last_good_keep(policy->copy, &policy->in_force, broken ? policy->fault.message : NULL);
}

static void report_load(const struct policy *policy)
{
    LOG(LOG_INFO, "policy loaded", "version", vm_policy_version(policy->vm));
    METRIC(&LOADS, 1, "result", "loaded");
    record(policy, false, "PolicyLoaded", "The policy is in force.");
}

/* If the copy cannot be read or loaded, going on with an older policy or with none would skip the site's denials. */
static void load_copy(struct policy *policy)
{
    struct scripts files = {0};
    struct failure failure = {0};

    policy->copy_changes = last_good_changes(policy->copy);
    if (policy->origin != UNLOADED && !last_good_differs(policy->copy, &policy->in_force))
        return;
    bool loaded = last_good_read(policy->copy, &files, &failure) && put_in_force(policy, &files, COPY, &failure);
    scripts_clear(&files);
    if (loaded || (policy->leading && policy->origin != UNLOADED)) /* the leader restores the copy instead */
        return;
    scripts_clear(&policy->in_force);
    policy->origin = UNLOADED;
    if (!failure_is(&failure, "NotFound")) {
        fail(&policy->blocker, "Invalid", "%s; nor does the last good policy load: %s", policy->fault.message,
             failure.message);
    } else if (!failure_is(&policy->fault, "Absent")) {
        policy->blocker = policy->fault;
    } else if (put_in_force(policy, &files, NO_POLICY, &policy->blocker)) {
        report_load(policy);
        return;
    }
    reinstall(policy, true);
}

/* A replica may have missed a good policy that the leader saw, so it follows the copy while the source is of no use. */
static bool copy_may_be_newer(const struct policy *policy)
{
    bool is_author = policy->leading && policy->origin == SOURCE;

    return policy->origin == UNLOADED || (!is_author && last_good_changes(policy->copy) != policy->copy_changes);
}

static void settle(void *argument)
{
    struct policy *policy = argument;

    if (failed(&policy->fault) && last_good_is_known(policy->copy) && copy_may_be_newer(policy))
        load_copy(policy);
    if (policy->vm)
        report(policy);
}

/* Takes over the reading's files. */
static void consider(struct policy *policy, struct reading *reading)
{
    if (!text_equal(reading->digest, policy->tried)) {
        memcpy(policy->tried, reading->digest, sizeof policy->tried);
        policy->fault = reading->failure;
        if (!failed(&policy->fault) && put_in_force(policy, &reading->files, SOURCE, &policy->fault)) {
            policy->copy_changes = last_good_changes(policy->copy);
            report_load(policy);
        } else if (!failure_is(&policy->fault, "Absent")) {
            METRIC(&LOADS, 1, "result", "rejected");
        }
        settle(policy);
    }
    scripts_clear(&reading->files);
}

static void add_keys(struct reading *reading, json_object *keys, bool base64)
{
    if (!json_object_is_type(keys, json_type_object))
        return;
    json_object_object_foreach (keys, key, value) {
        const char *text = json_object_get_string(value);
        size_t size = (size_t)json_object_get_string_len(value);
        struct buffer decoded = {0};

        if (base64)
            text_add_base64_decoded(&decoded, text, size);
        scripts_add(&reading->files, key, base64 ? buffer_text(&decoded) : text, base64 ? decoded.size : size,
                    &reading->failure);
        buffer_clear(&decoded);
    }
}

static void read_config_map(void *argument)
{
    struct policy *policy = argument;
    const struct watch *watch = policy->subscription.watch;
    struct map_entry *entry = map_next(watch_objects(watch), NULL);
    struct reading reading = {0};

    if (watch_state(watch) != WATCH_SYNCED && watch_state(watch) != WATCH_FORBIDDEN)
        return;
    json_object_put(policy->config_map);
    policy->config_map = entry ? packed_to_json(entry->value) : NULL;
    if (watch_state(watch) == WATCH_FORBIDDEN)
        fail(&reading.failure, "Forbidden", "the operator may not watch ConfigMap %s/" CONFIG_MAP,
             policy->host->namespace);
    else if (!entry)
        fail(&reading.failure, "Absent", "ConfigMap %s/" CONFIG_MAP " is absent; an empty one removes the policy",
             policy->host->namespace);
    add_keys(&reading, json_at(policy->config_map, "data"), false);
    add_keys(&reading, json_at(policy->config_map, "binaryData"),
             true); /* kubectl puts a file that is not UTF-8 there */
    seal(&reading);
    consider(policy, &reading);
}

static void look_soon(void *policy)
{
    timer_start(((struct policy *)policy)->look, 0);
}

static void on_config_map(void *policy, const char *key, const struct packed *object, enum watch_change change)
{
    (void)key, (void)object, (void)change;
    look_soon(policy);
}

static bool is_mounted_by_kubelet(const char *folder)
{
    char *link = mem_format("%s/..data", folder);
    bool found = access(link, F_OK) == 0;

    free(link);
    return found;
}

static void read_folder(void *argument, const atomic_bool *stopping)
{
    struct policy *policy = argument;

    (void)stopping;
    policy->polled = (struct reading){0};
    scripts_add_folder(&policy->polled.files, policy->folder, &policy->polled.failure);
    bool is_empty = !policy->polled.files.files.count && !failed(&policy->polled.failure);
    policy->had_files |= policy->polled.files.files.count > 0;
    /* A sidecar may have yet to fill it, and the kubelet empties an optional volume whose ConfigMap is absent. */
    if (is_empty && (!policy->had_files || is_mounted_by_kubelet(policy->folder)))
        fail(&policy->polled.failure, "Absent", "%s is empty; a site.lua of `return {}` removes the policy",
             policy->folder);
    seal(&policy->polled);
}

static void on_folder_read(void *argument)
{
    struct policy *policy = argument;
    bool settled = text_equal(policy->polled.digest, policy->seen);

    memcpy(policy->seen, policy->polled.digest, sizeof policy->seen);
    if (settled)
        consider(policy, &policy->polled);
    scripts_clear(&policy->polled.files);
    timer_start(policy->look, settled ? POLL_SECONDS : SETTLE_SECONDS);
}

/* Reading it whole sees every kind of change, the kubelet's swap of a link included. */
static void poll_folder(void *policy)
{
    worker_start(read_folder, on_folder_read, policy);
}

struct policy *policy_new(const struct host *host, const struct scripts *bundled, const char *folder,
                          struct controllers *controllers)
{
    struct policy *policy = mem_zeroed(sizeof *policy);

    *policy = (struct policy){.host = host, .bundled = bundled, .folder = folder, .controllers = controllers};
    policy->look = timer_new(folder ? poll_folder : read_config_map, policy);
    policy->settle = timer_new(settle, policy);
    policy->copy = last_good_new(host->kube, host->namespace, folder ? FOLDER_COPY : CONFIG_MAP_COPY, policy->settle);
    policy->renew = timer_new(renew, policy);
    policy->tidy = timer_new(tidy, policy);
    timer_start(policy->tidy, TIDY_SECONDS);
    policy->subscription =
        (struct subscription){.changed = on_config_map, .state_changed = look_soon, .argument = policy};
    if (!folder)
        watch_subscribe(&policy->subscription, host->kube,
                        &(struct watch_spec){"v1", "ConfigMap", host->namespace, .name = CONFIG_MAP});
    METRIC(&LOADS, 0, "result", "rejected");
    look_soon(policy);
    return policy;
}

void policy_lead(struct policy *policy)
{
    settle(policy); /* still as a follower, to catch up with the last leader */
    policy->leading = true;
    timer_start(policy->settle, 0);
}

bool policy_is_storing(const struct policy *policy)
{
    return last_good_is_writing(policy->copy);
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    watch_unsubscribe(&policy->subscription);
    if (policy->vm)
        vm_on_exhaustion(policy->vm, NULL);
    vm_release(policy->vm);
    last_good_free(policy->copy);
    timer_free(policy->look);
    timer_free(policy->settle);
    timer_free(policy->renew);
    timer_free(policy->tidy);
    scripts_clear(&policy->in_force);
    json_object_put(policy->config_map);
    free(policy);
}
