/* One declaration's watches, feeding one queue. Counted references: a reconcile keeps the wiring it began with. */
#pragma once

#include "declaration.h"
#include "deployer/queue.h"
#include "deployer/task.h"

struct wiring {
    struct declaration *declaration;
    struct subscription *subscriptions; /* one for each declared watch */
    struct wire *wires;
    struct queue *queue; /* NULL once a newer wiring feeds it */
    void (*state_changed)(void *);
    void *argument;
    unsigned references;
};

/* Takes over the declaration. */
struct wiring *wiring_new(struct declaration *declaration, struct queue *queue, void (*state_changed)(void *),
                          void *argument);
struct task_scope wiring_scope(const struct wiring *wiring, const char *key, const struct asker *asker);
void wiring_wake_all(const struct wiring *wiring);
void wiring_release(struct wiring *wiring);
/* Whether any of its watches is in that state. */
bool wiring_has(const struct wiring *wiring, enum watch_state state);
