/*
 * What a controller's reconciles have read from its caches with `wake`, and the indexes of those caches.
 *
 * A read is recorded as it is made, on the thread that delivers changes, so no change falls between the two. The record
 * lasts until the reader's next reconcile starts.
 */
#pragma once

#include "wiring.h"

/* The reconcile of `reader` has read the target: one object, a list, or with a term that part of a list. */
void reads_add(struct wiring *wiring, const char *reader, const struct kube_target *target, const char *term);
/* The keys of the objects under a term of the wire's index. NULL if the index function has failed for some object. */
const struct map *reads_look_up(struct wire *wire, const char *term, struct failure *failure);
/* The cached object has changed, and its watch will tell of it. */
void reads_note_write(struct wire *wire, const char *key);
/* Queues those who have read the object. The version is that of queue_tell. */
void reads_note_change(struct wire *wire, const char *key, unsigned long long version);
