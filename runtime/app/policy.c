#include "deployer/policy.h"

#include <malloc.h>
#include <string.h>

#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/metrics.h"
#include "deployer/text.h"
#include "deployer/watch.h"
#include "deployer/worker.h"

#define CONFIG_MAP "itz-deployer-policies"
#define POLL_SECONDS 0.25
#define TIDY_SECONDS 20.0
#define SETTLE_SECONDS 0.1 /* an editor may take several steps to save */

static const struct metric LOADS = {.name = "itz_deployer_policy_loads_total",
                                    .help = "Loads of the site's policy, by result."};
static const struct metric BROKEN = {
    "itz_deployer_policy_broken", "1 while the site's newest policy does not load, else 0.", METRIC_GAUGE, {0}};

/* The site's files at one moment, or why they cannot be read. */
struct reading {
    struct scripts files;
    struct failure failure;
    char digest[SHA256_HEX_SIZE];
};

struct policy {
    const struct host *host;
    const struct scripts *bundled;
    const char *folder;
    struct controllers *controllers;

    struct subscription subscription;
    json_object *config_map; /* NULL while there is none */
    struct reading polled;   /* the worker's, while it reads the folder */
    char seen[SHA256_HEX_SIZE], tried[SHA256_HEX_SIZE];
    struct timer *look, *renew, *tidy;

    struct scripts in_force;
    bool has_loaded, announcing;
    struct failure fault; /* of the newest files */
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

static void install_last_good(struct policy *policy, bool changed)
{
    const char *fault = policy->has_loaded ? NULL : policy->fault.message;
    struct failure failure = {0};

    if (!install(policy, vm_new(policy->host, policy->bundled, &policy->in_force, fault), changed, &failure))
        LOG(LOG_ERROR, "cannot load the bundled policy", "error", failure.message);
}

/* Policy that hoards memory between calls would fail every reconcile, so its state is thrown away. */
static void renew(void *argument)
{
    struct policy *policy = argument;

    if (vm_is_crowded(policy->vm)) {
        LOG(LOG_WARN, "the policy keeps too much memory, and is loaded again", NULL);
        METRIC(&LOADS, 1, "result", "renewed");
        install_last_good(policy, false);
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

static void announce(struct policy *policy)
{
    bool broken = failed(&policy->fault);

    if (policy->announcing && policy->config_map)
        kube_record(policy->host->kube,
                    &(struct kube_event){policy->config_map, broken, broken ? "PolicyRejected" : "PolicyLoaded",
                                         broken ? policy->fault.message : "The policy is in force."});
}

/* Takes over the reading's files. */
static void consider(struct policy *policy, struct reading *reading)
{
    if (text_equal(reading->digest, policy->tried)) {
        scripts_clear(&reading->files);
        return;
    }
    memcpy(policy->tried, reading->digest, sizeof policy->tried);
    policy->fault = reading->failure;
    if (!failed(&policy->fault) &&
        install(policy, vm_new(policy->host, policy->bundled, &reading->files, NULL), true, &policy->fault)) {
        scripts_clear(&policy->in_force);
        policy->in_force = reading->files;
        policy->has_loaded = true;
        reading->files = (struct scripts){0};
        LOG(LOG_INFO, "policy loaded", "version", vm_policy_version(policy->vm));
    } else {
        LOG(LOG_ERROR,
            policy->has_loaded ? "policy rejected; the last good one stays" : "policy rejected; no run starts", "error",
            policy->fault.message);
        scripts_clear(&reading->files);
        if (!policy->has_loaded)
            install_last_good(policy, true);
    }
    METRIC(&LOADS, 1, "result", failed(&policy->fault) ? "rejected" : "loaded");
    METRIC(&BROKEN, failed(&policy->fault), NULL);
    announce(policy);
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

static void read_folder(void *argument, const atomic_bool *stopping)
{
    struct policy *policy = argument;

    (void)stopping;
    policy->polled = (struct reading){0};
    scripts_add_folder(&policy->polled.files, policy->folder, &policy->polled.failure);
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

void policy_announce(struct policy *policy)
{
    policy->announcing = true;
    if (failed(&policy->fault))
        announce(policy);
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    watch_unsubscribe(&policy->subscription);
    if (policy->vm)
        vm_on_exhaustion(policy->vm, NULL);
    vm_release(policy->vm);
    timer_free(policy->look);
    timer_free(policy->renew);
    timer_free(policy->tidy);
    scripts_clear(&policy->in_force);
    json_object_put(policy->config_map);
    free(policy);
}
