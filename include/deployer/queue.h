/*
 * Keys that wait for work. A key is queued once however often it is added, is never worked on twice at a time, and
 * runs once more if it was added meanwhile. Loop thread only.
 */
#pragma once

#include "deployer/flight.h"

struct queue;
struct queue_item;

/* `ready` is called from the loop when there may be something to take. The name labels the metrics. */
struct queue *queue_new(const char *name, void (*ready)(void *), void *argument);
/* When no item is out. */
void queue_free(struct queue *queue);
void queue_add(struct queue *queue, const char *key);

/* NULL if nothing waits. The item is out until one of the three calls below gives it back. */
struct queue_item *queue_take(struct queue *queue);
const char *queue_item_key(const struct queue_item *item);
/* Parking the asker queues the key again when the wait is over. */
const struct asker *queue_item_asker(const struct queue_item *item);
bool queue_item_is_parked(const struct queue_item *item);

void queue_finish(struct queue_item *item);
void queue_repeat_after(struct queue_item *item, double seconds);
/* Backs off by the key's failures in a row, and for at least `seconds`. */
void queue_retry(struct queue_item *item, double seconds);
