/* One declaration's watches, feeding one queue. Counted references: a reconcile keeps the wiring it began with. */
#pragma once

#include "declaration.h"
#include "deployer/queue.h"
#include "deployer/relation.h"
#include "deployer/task.h"

/* One watch of a wiring. */
struct wire {
    struct wiring *wiring;
    const struct declared_watch *watch;
    bool overran; /* its wake function would stall the process again for every object, so everyone is woken instead */
    bool is_indexed;       /* the index is made at the first look-up */
    struct relation index; /* objects' keys and their terms */
    struct map stale;      /* the keys whose terms may be out of date */
};

struct wiring {
    struct declaration *declaration;
    struct subscription *subscriptions; /* one for each declared watch */
    struct wire *wires;
    struct queue *queue;               /* NULL once a newer wiring feeds it */
    struct relation reads, term_reads; /* readers' keys and what they have read: see reads.h */
    void (*state_changed)(void *);
    void *argument;
    unsigned references;
};

/* Takes over the declaration. */
struct wiring *wiring_new(struct declaration *declaration, struct queue *queue, void (*state_changed)(void *),
                          void *argument);
struct task_scope wiring_scope(struct wiring *wiring, const char *key, const struct asker *asker);
void wiring_wake_all(const struct wiring *wiring);
/* Queues those of its readers whose key is `only`, or all if that is NULL, since a newer wiring knows nothing of them.
 */
void wiring_wake_readers(const struct wiring *wiring, struct queue *queue, const char *only);
void wiring_forget_reader(struct wiring *wiring, const char *key);
void wiring_release(struct wiring *wiring);
/* Whether any of its watches is in that state. */
bool wiring_has(const struct wiring *wiring, enum watch_state state);
