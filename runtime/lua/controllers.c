#include "deployer/controllers.h"

#include <math.h>
#include <string.h>

#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/metrics.h"
#include "deployer/text.h"
#include "kube_binding.h"
#include "wiring.h"

#define SHORTEST_REPEAT 0.01
#define DELAY_AFTER_OVERRUN 30 /* seconds; each try that overruns holds up every other controller */

static const struct metric RECONCILES = {.name = "controller_runtime_reconcile_total",
                                         .help = "Reconciles, by result."};
static const struct metric ERRORS = {.name = "controller_runtime_reconcile_errors_total",
                                     .help = "Reconciles that failed."};
static const struct metric TERMINAL = {.name = "controller_runtime_terminal_reconcile_errors_total",
                                       .help = "Reconciles that failed for a reason that will not pass by itself."};
static const struct metric RAISED = {.name = "controller_runtime_reconcile_panics_total",
                                     .help = "Reconciles that ended in a Lua error."};
static const struct metric DURATION = {"controller_runtime_reconcile_time_seconds",
                                       "How long a reconcile took.",
                                       METRIC_HISTOGRAM,
                                       {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}};
static const struct metric WORKERS = {"controller_runtime_active_workers", "Reconciles under way.", METRIC_GAUGE, {0}};
static const struct metric MOST_WORKERS = {
    "controller_runtime_max_concurrent_reconciles", "The most reconciles that may be under way.", METRIC_GAUGE, {0}};
static const struct metric UNFINISHED = {
    "workqueue_unfinished_work_seconds", "The time that the reconciles under way have taken.", METRIC_GAUGE, {0}};
static const struct metric LONGEST = {
    "workqueue_longest_running_processor_seconds", "The age of the oldest reconcile under way.", METRIC_GAUGE, {0}};

struct controllers {
    struct map by_name;
    unsigned most_at_once;
    bool active;
};

struct controller {
    struct controllers *all;
    char *name;
    struct queue *queue;
    struct wiring *wiring;  /* NULL once the policy no longer declares it */
    struct list reconciles; /* under way */
    unsigned running;
    struct timer *regroup; /* of a group */
};

struct reconcile {
    struct link link;
    struct controller *controller;
    struct wiring *wiring;
    struct queue_item *item;
    double started_at, after;
    struct failure failure;
    bool permanent; /* the failure says that it is not retryable */
};

static void measure_work(const struct controller *controller)
{
    double now = clock_steady(), total = 0, longest = 0;

    LIST_EACH (link, &controller->reconciles) {
        double age = now - ((const struct reconcile *)link->owner)->started_at;

        total += age;
        longest = fmax(longest, age);
    }
    METRIC(&UNFINISHED, total, "controller", controller->name, "name", controller->name);
    METRIC(&LONGEST, longest, "controller", controller->name, "name", controller->name);
}

static void free_controller(void *argument)
{
    struct controller *controller = argument;

    wiring_release(controller->wiring);
    timer_free(controller->regroup);
    queue_free(controller->queue);
    free(controller->name);
    free(controller);
}

static void free_if_unused(struct controller *controller)
{
    if (controller->wiring || controller->running)
        return;
    measure_work(controller); /* or its last reading would stand for ever */
    free_controller(map_remove(&controller->all->by_name, controller->name));
}

/* The stack is: the reconcile, then the function's two results. */
static int reconcile_returned(lua_State *L, int status, lua_KContext context)
{
    struct reconcile *reconcile = lua_touserdata(L, 1);

    (void)status, (void)context;
    if (is_failure(L, 2)) {
        const char *kind = optional_text(L, 3, "kind");

        fail(&reconcile->failure, kind && *kind ? kind : "Failed", "%s", required_text(L, 3, "message"));
        reconcile->failure.retryable = optional_flag(L, 3, "retryable");
        reconcile->after = optional_number(L, 3, "after", 0);
        reconcile->permanent = push_field(L, 3, "retryable") == LUA_TBOOLEAN && !lua_toboolean(L, -1);
    } else if (lua_isnil(L, 3) && (lua_isnil(L, 2) || lua_istable(L, 2))) {
        reconcile->after = optional_number(L, 2, "after", INFINITY);
    } else {
        return luaL_error(L, "reconcile must return nothing, { after = seconds }, or nil and a failure");
    }
    return 0;
}

static void push_reference(lua_State *L, const struct watch_spec *spec, const char *key)
{
    const char *slash = strchr(key, '/');

    lua_createtable(L, 0, 4);
    set_text(L, "apiVersion", spec->api_version);
    set_text(L, "kind", spec->kind);
    set_text(L, "name", slash ? slash + 1 : key);
    if (slash) {
        lua_pushlstring(L, key, (size_t)(slash - key));
        lua_setfield(L, -2, "namespace");
    }
}

static int run_reconcile(lua_State *L)
{
    struct reconcile *reconcile = lua_touserdata(L, 1);
    const struct declaration *declaration = reconcile->wiring->declaration;
    const struct watch *watch = reconcile->wiring->subscriptions[0].watch;
    const char *key = queue_item_key(reconcile->item);
    const struct packed *entry = map_get(watch_objects(watch), key);

    wiring_forget_reader(reconcile->wiring, key);
    if (!entry && (declaration->gone == LUA_REFNIL || watch_state(watch) != WATCH_SYNCED))
        return 0;
    lua_rawgeti(L, LUA_REGISTRYINDEX, entry ? declaration->reconcile : declaration->gone);
    vm_push_primitives(L);
    if (entry)
        push_object(L, entry);
    else
        push_reference(L, watch_spec(watch), key);
    lua_callk(L, 2, 2, 0, reconcile_returned);
    return reconcile_returned(L, LUA_OK, 0);
}

static const char *give_back(struct reconcile *reconcile, const char *error, const char *traceback)
{
    const char *name = reconcile->controller->name, *key = queue_item_key(reconcile->item);
    const struct failure *failure = &reconcile->failure;

    if (!reconcile->controller->all->active) { /* the process is stopping */
        queue_finish(reconcile->item);
        return "requeue";
    }
    if (!error && failure_is(failure, "InProgress") && queue_item_is_parked(reconcile->item)) {
        queue_finish(reconcile->item);
        return "requeue";
    }
    if (!error && !failed(failure)) {
        queue_repeat_after(reconcile->item, fmax(reconcile->after, SHORTEST_REPEAT));
        return isfinite(reconcile->after) ? "requeue_after" : "success";
    }
    /* A transient conflict only means that the cache was a step behind. */
    bool conflict = !error && failure_is(failure, "Conflict") && failure->retryable;
    LOG(conflict ? LOG_DEBUG : LOG_ERROR, "reconcile failed", "controller", name, "object", key, "error",
        error ? error : failure->message, "traceback", traceback);
    METRIC(&ERRORS, !conflict, "controller", name);
    METRIC(&TERMINAL, reconcile->permanent && !conflict, "controller", name);
    METRIC(&RAISED, error != NULL, "controller", name);
    queue_retry(reconcile->item, !error ? reconcile->after : task_overran(error) ? DELAY_AFTER_OVERRUN : 0);
    return conflict ? "requeue" : "error";
}

static void finish_reconcile(void *argument, const char *error, const char *traceback)
{
    struct reconcile *reconcile = argument;
    struct controller *controller = reconcile->controller;

    if (reconcile->wiring != controller->wiring)
        wiring_wake_readers(reconcile->wiring, controller->queue, queue_item_key(reconcile->item));
    METRIC(&RECONCILES, 1, "controller", controller->name, "result", give_back(reconcile, error, traceback));
    METRIC(&DURATION, clock_steady() - reconcile->started_at, "controller", controller->name);
    METRIC(&WORKERS, --controller->running, "controller", controller->name);
    list_remove(&reconcile->link);
    wiring_release(reconcile->wiring);
    free(reconcile);
    free_if_unused(controller);
}

static bool is_open_group(const struct wiring *wiring)
{
    return wiring && wiring->declaration->is_group && watch_objects(wiring->subscriptions[0].watch)->count > 0;
}

/* Starts or stops a group's members, by loading the same policy again. */
static void regroup(void *argument)
{
    struct controller *group = argument;
    struct queue_item *item;
    struct failure failure;

    if (!group->wiring || !group->wiring->declaration->is_group)
        return;
    while ((item = queue_take(group->queue)))
        queue_finish(item);
    if (group->wiring->declaration->has_members != is_open_group(group->wiring) &&
        !controllers_load(group->all, group->wiring->declaration->vm, false, &failure))
        LOG(LOG_ERROR, "a group's members cannot be loaded", "controller", group->name, "error", failure.message);
}

static void dispatch(void *argument)
{
    struct controller *controller = argument;
    struct wiring *wiring = controller->wiring;
    struct queue_item *item;

    if (wiring && wiring->declaration->is_group) {
        timer_start(controller->regroup, 0);
        return;
    }
    if (!controller->all->active || !wiring || wiring_has(wiring, WATCH_STARTING))
        return;
    while ((item = queue_take(controller->queue))) {
        struct reconcile *reconcile = mem_zeroed(sizeof *reconcile);
        struct task_scope scope = wiring_scope(wiring, queue_item_key(item), queue_item_asker(item));

        scope.item = item;
        *reconcile = (struct reconcile){.controller = controller, wiring, item, clock_steady(), .after = INFINITY};
        list_append(&controller->reconciles, &reconcile->link, reconcile);
        wiring->references++;
        METRIC(&WORKERS, ++controller->running, "controller", controller->name);
        task_start(wiring->declaration->vm, &scope, run_reconcile, finish_reconcile, reconcile);
    }
}

/* A counter that first shows as 1 has no increase for an alert to see. */
static void open_series(const struct controller *controller)
{
    static const char *const results[] = {"success", "error", "requeue", "requeue_after"};
    static const struct metric *const zeroes[] = {&WORKERS, &ERRORS, &TERMINAL, &RAISED};

    METRIC(&MOST_WORKERS, controller->all->most_at_once, "controller", controller->name);
    for (size_t i = 0; i < COUNT_OF(zeroes); i++)
        METRIC(zeroes[i], 0, "controller", controller->name);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        METRIC(&RECONCILES, 0, "controller", controller->name, "result", results[i]);
}

static struct controller *controller_named(struct controllers *controllers, const char *name)
{
    struct controller *controller = map_get(&controllers->by_name, name);

    if (!controller) {
        map_put(&controllers->by_name, name, controller = mem_zeroed(sizeof *controller));
        *controller = (struct controller){.all = controllers, .name = mem_string(name)};
        controller->queue = queue_new(name, controllers->most_at_once, dispatch, controller);
        controller->regroup = timer_new(regroup, controller);
        open_series(controller);
    }
    return controller;
}

bool controllers_check(struct vm *vm, struct failure *failure)
{
    struct list declarations = {0};
    bool sound = declarations_read(&declarations, vm, NULL, failure);

    LIST_EACH (link, &declarations)
        declaration_free(link->owner);
    return sound;
}

bool controllers_load(struct controllers *controllers, struct vm *vm, bool changed, struct failure *failure)
{
    struct list declarations = {0};
    struct map open = {0}, retired = {0};

    MAP_EACH (entry, &controllers->by_name)
        if (is_open_group(((struct controller *)entry->value)->wiring))
            map_put(&open, entry->key, entry->value);
    bool sound = declarations_read(&declarations, vm, &open, failure);
    map_clear(&open, NULL);
    if (!sound)
        return false;
    declarations_select(&declarations, vm_host(vm)->controllers);
    MAP_EACH (entry, &controllers->by_name) {
        struct controller *controller = entry->value;

        if (controller->wiring) {
            if (!changed)
                wiring_wake_readers(controller->wiring, controller->queue, NULL);
            controller->wiring->queue = NULL;
            map_put(&retired, entry->key, controller->wiring);
            controller->wiring = NULL;
        }
    }
    LIST_EACH (link, &declarations) {
        struct controller *controller = controller_named(controllers, ((struct declaration *)link->owner)->name);

        controller->wiring = wiring_new(link->owner, controller->queue, dispatch, controller);
        if (changed || !map_get(&retired, controller->name))
            wiring_wake_all(controller->wiring);
    }
    /* Last, so that a watch that both policies want stays open. */
    MAP_EACH (entry, &retired) {
        wiring_release(entry->value);
        free_if_unused(map_get(&controllers->by_name, entry->key));
    }
    map_clear(&retired, NULL);
    return true;
}

struct controllers *controllers_new(unsigned most_at_once)
{
    struct controllers *controllers = mem_zeroed(sizeof *controllers);

    controllers->most_at_once = most_at_once;
    return controllers;
}

void controllers_set_active(struct controllers *controllers, bool active)
{
    controllers->active = active;
    MAP_EACH (entry, &controllers->by_name)
        dispatch(entry->value);
}

bool controllers_are_ready(const struct controllers *controllers)
{
    MAP_EACH (entry, &controllers->by_name) {
        const struct wiring *wiring = ((struct controller *)entry->value)->wiring;

        if (wiring &&
            (wiring_has(wiring, WATCH_STARTING) || watch_state(wiring->subscriptions[0].watch) == WATCH_FAILING))
            return false;
    }
    return controllers->by_name.count > 0;
}

void controllers_measure(const struct controllers *controllers)
{
    MAP_EACH (entry, &controllers->by_name)
        measure_work(entry->value);
}

void controllers_free(struct controllers *controllers)
{
    if (controllers)
        map_clear(&controllers->by_name, free_controller);
    free(controllers);
}
