/*
 * Keys that wait for work. A key is queued once however often it is added, is never worked on twice at a time, and
 * runs once more if it was added meanwhile. Loop thread only.
 */
#pragma once

#include "deployer/flight.h"

struct queue;
struct queue_item;

/* The most urgent first, so that work in hand does not wait behind new work. No lane is passed over for long. */
enum lane {
    LANE_CHANGED, /* something has happened to an object that was there before */
    LANE_DUE,     /* a delay is over */
    LANE_RESUMED, /* a parked one may go on, before new work pushes what was fetched for it out of a cache */
    LANE_BACKLOG, /* an object is new, or all are reconciled */
    LANE_COUNT,
};

/* `ready` is called from the loop when there may be something to take. The name labels the metrics. */
struct queue *queue_new(const char *name, unsigned slots, void (*ready)(void *), void *argument);
/* When no item is out. */
void queue_free(struct queue *queue);
/* A key that waits already moves up to a more urgent lane, and never down. */
void queue_add(struct queue *queue, const char *key, enum lane lane);
/* Like queue_add, for the change that gave some object this version, which may be 0 for none. */
void queue_tell(struct queue *queue, const char *key, enum lane lane, unsigned long long version);

/* NULL if nothing waits that can have a slot. The item is out until one of the three calls below gives it back. */
struct queue_item *queue_take(struct queue *queue);
const char *queue_item_key(const struct queue_item *item);
/* Parking the asker queues the key again when the wait is over. */
const struct asker *queue_item_asker(const struct queue_item *item);
bool queue_item_is_parked(const struct queue_item *item);
/* The work on the item is in a long wait, and needs no slot until it goes on. */
void queue_item_steps_aside(struct queue_item *item);
void queue_item_goes_on(struct queue_item *item);
/* The work on the item has made this version itself. Being told of it, before now or later, need not queue the key. */
void queue_item_knows(struct queue_item *item, unsigned long long version);

void queue_finish(struct queue_item *item);
void queue_repeat_after(struct queue_item *item, double seconds);
/* Backs off by the key's failures in a row, and for at least `seconds`. */
void queue_retry(struct queue_item *item, double seconds);
