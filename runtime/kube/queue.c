/*
 * A work queue like client-go's, with priorities. A key is in one of these states:
 *
 *   queued    It waits in a lane. Adding it again can only move it to a more urgent one.
 *   out       A worker has taken it. If it is added meanwhile, it is queued when it is given back.
 *   delayed   A timer will queue it, after the time that the worker asked for or the back-off of its failures.
 *   parked    It will be queued when slow shared work, such as a fetch, has ended. It may be delayed as well.
 *
 * Adding a delayed or parked key queues it at once. A key in none of these states takes no memory.
 *
 * Workers can rely on this:
 *   - No two of them have the same key at a time.
 *   - Every add is followed by work on the key that starts after it. The exception is an echo: the watch event of a
 *     write that the key's own worker made and has accounted for.
 *   - A namespace's keys in a lane are first in, first out. A lane is passed over for more urgent ones only a few
 *     times in a row.
 *
 * A key that is out holds a slot, except while its work is in a long wait. Namespaces share the slots like this:
 *   - A free slot goes to the namespace that holds the fewest, and to each of those in turn.
 *   - With none free, a namespace takes one from a namespace that holds two more, whose work goes on without it.
 *   - A namespace takes a further key only while it has fewer out than there is room left for. Its first it always may.
 */
#include "deployer/queue.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "deployer/backoff.h"
#include "deployer/loop.h"
#include "deployer/map.h"
#include "deployer/metrics.h"
#include "deployer/text.h"

#define MOST_PASSED_OVER 8
#define MOST_SLOTLESS 200
#define RECENT_ECHOES 256 /* a forgotten echo costs only a needless reconcile */
#define MOST_DEFERRED 8
#define DURATION_BUCKETS 0.0001, 0.001, 0.01, 0.1, 1, 10, 100, 1000

static const struct backoff_curve RETRY = {.first = 0.02, .factor = 2, .longest = 300, .least = 0.9, .most = 1.1};

static const struct metric DEPTH = {"workqueue_depth", "Keys that wait in the queue.", METRIC_GAUGE, {0}};
static const struct metric ADDS = {"workqueue_adds_total", "Keys put on the queue.", METRIC_COUNTER, {0}};
static const struct metric RETRIES = {"workqueue_retries_total", "Keys put back after a failure.", METRIC_COUNTER, {0}};
static const struct metric WAITED = {
    "workqueue_queue_duration_seconds", "How long a key waited in the queue.", METRIC_HISTOGRAM, {DURATION_BUCKETS}};
static const struct metric WORKED = {
    "workqueue_work_duration_seconds", "How long the work on a key took.", METRIC_HISTOGRAM, {DURATION_BUCKETS}};

/* A version that the work on a key has written itself, and whose watch event need not queue the key. */
struct echo {
    unsigned long long version;
    char *key;
};

/* The keys of one namespace. */
struct tenant {
    char *name;
    size_t items;
    int out;
    unsigned slots;
    struct list waiting[LANE_COUNT];
    struct link in_lane[LANE_COUNT];
};

struct queue {
    char *name;
    int free_slots;      /* below 0 while work that has come back from a long wait is over the number */
    int room;            /* how many more keys may be out */
    struct list holders; /* the items that hold a slot, the oldest first */
    struct echo *echoes; /* a ring, made on first use */
    size_t echo_count;
    struct map items, tenants;
    struct list lanes[LANE_COUNT]; /* the tenants that wait in each, in the order of their turns */
    unsigned passed_over[LANE_COUNT];
    size_t depth;
    struct timer *ready;
};

struct queue_item {
    struct queue *queue;
    struct tenant *tenant;
    char *key;
    struct link link; /* in a lane, or among the holders */
    enum lane lane;   /* while it is queued */
    bool queued, out;
    bool aside;  /* its work is in a long wait */
    bool parked; /* since it was last taken */
    unsigned failures;
    /* The versions reported while it is out. A watch can be quicker than the reply to a write, so which of them are
     * echoes is known only when it is given back. */
    struct buffer deferred;
    double added_at, queued_at, taken_at;
    struct asker asker;
    struct waiter parking;
    struct timer *delay;
};

static void record(const struct queue *queue, const struct metric *metric, double value)
{
    METRIC(metric, value, "controller", queue->name, "name", queue->name);
}

static void count_depth(struct queue *queue, int change)
{
    queue->depth += (size_t)change;
    METRIC(&DEPTH, (double)queue->depth, "controller", queue->name, "name", queue->name, "priority", "");
}

static void join_lane(struct queue_item *item)
{
    struct tenant *tenant = item->tenant;

    if (!list_first(&tenant->waiting[item->lane]))
        list_append(&item->queue->lanes[item->lane], &tenant->in_lane[item->lane], tenant);
    list_append(&tenant->waiting[item->lane], &item->link, item);
}

static void leave_lane(struct queue_item *item)
{
    list_remove(&item->link);
    if (!list_first(&item->tenant->waiting[item->lane]))
        list_remove(&item->tenant->in_lane[item->lane]);
}

static void enqueue(struct queue_item *item)
{
    join_lane(item);
    item->queued_at = clock_steady();
    count_depth(item->queue, 1);
    timer_start(item->queue->ready, 0);
}

static void add_item(struct queue_item *item, enum lane lane)
{
    bool was_queued = item->queued;

    item->added_at = clock_steady();
    if (was_queued && item->lane <= lane)
        return;
    if (was_queued && !item->out)
        leave_lane(item);
    item->lane = lane;
    item->queued = true;
    if (!was_queued)
        record(item->queue, &ADDS, 1);
    if (item->out)
        return;
    if (was_queued)
        join_lane(item);
    else
        enqueue(item);
}

static void add_when_due(void *item)
{
    add_item(item, LANE_DUE);
}

static void unpark(void *item)
{
    add_item(item, LANE_RESUMED);
}

static void park(void *argument, struct list *waiters)
{
    struct queue_item *item = argument;

    item->parked = true;
    waiter_join(&item->parking, waiters, unpark, item);
}

static void free_item(void *argument)
{
    struct queue_item *item = argument;

    if (--item->tenant->items == 0) {
        map_remove(&item->queue->tenants, item->tenant->name);
        free(item->tenant->name);
        free(item->tenant);
    }
    waiter_leave(&item->parking);
    timer_free(item->delay);
    buffer_clear(&item->deferred);
    free(item->key);
    free(item);
}

struct queue *queue_new(const char *name, unsigned slots, void (*ready)(void *), void *argument)
{
    struct queue *queue = mem_zeroed(sizeof *queue);

    queue->name = mem_string(name);
    queue->free_slots = (int)slots;
    queue->room = 2 * (int)slots + MOST_SLOTLESS;
    queue->ready = timer_new(ready, argument);
    count_depth(queue, 0);
    record(queue, &ADDS, 0);
    record(queue, &RETRIES, 0);
    return queue;
}

void queue_free(struct queue *queue)
{
    count_depth(queue, -(int)queue->depth);
    map_clear(&queue->items, free_item);
    map_clear(&queue->tenants, NULL);
    timer_free(queue->ready);
    for (size_t i = 0; queue->echoes && i < RECENT_ECHOES; i++)
        free(queue->echoes[i].key);
    free(queue->echoes);
    free(queue->name);
    free(queue);
}

static struct tenant *join_tenant(struct queue *queue, const char *key)
{
    const char *slash = strchr(key, '/');
    char *name = mem_copy(key, slash ? (size_t)(slash - key) : 0);
    struct tenant *tenant = map_get(&queue->tenants, name);

    if (tenant) {
        free(name);
    } else {
        map_put(&queue->tenants, name, tenant = mem_zeroed(sizeof *tenant));
        tenant->name = name;
    }
    tenant->items++;
    return tenant;
}

void queue_add(struct queue *queue, const char *key, enum lane lane)
{
    struct queue_item *item = map_get(&queue->items, key);

    if (!item) {
        map_put(&queue->items, key, item = mem_zeroed(sizeof *item));
        *item = (struct queue_item){.queue = queue, .key = mem_string(key), .asker = {.park = park, .argument = item}};
        item->tenant = join_tenant(queue, key);
    }
    add_item(item, lane);
}

static bool is_echo(const struct queue *queue, const char *key, unsigned long long version)
{
    for (size_t i = 0; queue->echoes && i < RECENT_ECHOES; i++)
        if (version && queue->echoes[i].version == version && text_equal(queue->echoes[i].key, key))
            return true;
    return false;
}

void queue_tell(struct queue *queue, const char *key, enum lane lane, unsigned long long version)
{
    struct queue_item *item = map_get(&queue->items, key);

    if (item && item->out && version && item->deferred.size < MOST_DEFERRED * sizeof version)
        buffer_add(&item->deferred, &version, sizeof version);
    else if (!is_echo(queue, key, version))
        queue_add(queue, key, lane);
}

void queue_item_knows(struct queue_item *item, unsigned long long version)
{
    struct queue *queue = item->queue;

    if (!queue->echoes)
        queue->echoes = mem_zeroed(RECENT_ECHOES * sizeof *queue->echoes);
    struct echo *echo = &queue->echoes[queue->echo_count++ % RECENT_ECHOES];
    echo->version = version;
    mem_replace(&echo->key, item->key);
}

static void add_deferred(struct queue_item *item)
{
    const unsigned long long *versions = (const void *)item->deferred.data;

    for (size_t i = 0; i < item->deferred.size / sizeof *versions; i++)
        if (!is_echo(item->queue, item->key, versions[i]))
            add_item(item, LANE_CHANGED);
    buffer_clear(&item->deferred);
}

static void take_slot(struct queue_item *item)
{
    list_append(&item->queue->holders, &item->link, item);
    item->tenant->slots++;
    item->queue->free_slots--;
}

static void free_slot(struct queue_item *item)
{
    if (!item->link.next)
        return;
    list_remove(&item->link);
    item->tenant->slots--;
    item->queue->free_slots++;
    timer_start(item->queue->ready, 0);
}

void queue_item_steps_aside(struct queue_item *item)
{
    item->aside = true;
    free_slot(item);
}

/* It need not wait for the slot. But no new work starts on top of it, which would make a slow server slower still. */
void queue_item_goes_on(struct queue_item *item)
{
    if (item->aside)
        take_slot(item);
    item->aside = false;
}

/* The oldest holder of the namespace that holds the most slots. */
static struct queue_item *greediest_holder(const struct queue *queue)
{
    struct queue_item *greediest = NULL;

    LIST_EACH (link, &queue->holders) {
        struct queue_item *item = link->owner;

        if (!greediest || item->tenant->slots > greediest->tenant->slots)
            greediest = item;
    }
    return greediest;
}

/* The first key of the namespace that holds the fewest slots, if that is fewer than `limit`. */
static struct queue_item *first_in_lane(const struct queue *queue, enum lane lane, unsigned limit)
{
    struct queue_item *first = NULL;

    for (struct link *link = NULL; limit && (link = list_next(&queue->lanes[lane], link));) {
        const struct tenant *tenant = link->owner;

        if (tenant->slots < limit && (!tenant->out || tenant->out < queue->room)) {
            first = list_first(&tenant->waiting[lane]);
            limit = tenant->slots;
        }
    }
    return first;
}

static struct queue_item *next_in_line(struct queue *queue)
{
    struct queue_item *greediest = queue->free_slots > 0 ? NULL : greediest_holder(queue), *next = NULL;
    unsigned limit = greediest ? greediest->tenant->slots - 1 : UINT_MAX;

    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        struct queue_item *first = first_in_lane(queue, lane, limit);

        if (first && (!next || ++queue->passed_over[lane] > MOST_PASSED_OVER))
            next = first;
    }
    if (next)
        queue->passed_over[next->lane] = 0;
    if (next && greediest)
        free_slot(greediest);
    return next;
}

struct queue_item *queue_take(struct queue *queue)
{
    struct queue_item *item = next_in_line(queue);

    if (!item)
        return NULL;
    leave_lane(item);
    if (list_first(&item->tenant->waiting[item->lane]))
        list_append(&queue->lanes[item->lane], &item->tenant->in_lane[item->lane], item->tenant);
    take_slot(item);
    queue->room--;
    item->tenant->out++;
    count_depth(queue, -1);
    waiter_leave(&item->parking);
    timer_free(item->delay);
    item->delay = NULL;
    /* A parked key keeps the time of its first request, so that what was fetched meanwhile counts as fresh. */
    if (!item->parked)
        item->asker.asked_at = item->added_at;
    item->queued = item->parked = false;
    item->out = true;
    item->taken_at = clock_steady();
    record(queue, &WAITED, item->taken_at - item->queued_at);
    return item;
}

const char *queue_item_key(const struct queue_item *item)
{
    return item->key;
}

const struct asker *queue_item_asker(const struct queue_item *item)
{
    return &item->asker;
}

bool queue_item_is_parked(const struct queue_item *item)
{
    return item->parked;
}

static void give_back(struct queue_item *item, double delay)
{
    record(item->queue, &WORKED, clock_steady() - item->taken_at);
    timer_start(item->queue->ready, 0);
    free_slot(item);
    item->aside = false;
    item->queue->room++;
    item->tenant->out--;
    add_deferred(item);
    item->out = false;
    if (item->queued)
        enqueue(item);
    else if (isfinite(delay))
        timer_start(item->delay = timer_new(add_when_due, item), delay);
    else if (!item->parked)
        free_item(map_remove(&item->queue->items, item->key));
}

void queue_repeat_after(struct queue_item *item, double seconds)
{
    if (!item->parked) /* a parked key has not succeeded yet, so its back-off stands */
        item->failures = 0;
    give_back(item, seconds);
}

void queue_finish(struct queue_item *item)
{
    queue_repeat_after(item, INFINITY);
}

void queue_retry(struct queue_item *item, double seconds)
{
    record(item->queue, &RETRIES, 1);
    give_back(item, fmax(seconds, backoff_wait(&RETRY, ++item->failures)));
}
