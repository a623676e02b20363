/*
 * Slow work that several askers share, such as a fetch. An asker waits while the work is young. After that it is
 * parked: it gives up its slot, and is woken when the work has landed. Loop thread only.
 */
#pragma once

#include "deployer/list.h"

struct asker {
    double asked_at; /* on the steady clock; parking does not move it, so work that was begun since is fresh */
    void (*park)(void *argument, struct list *waiters); /* NULL for one who waits to the end */
    void *argument;
};

struct flight {
    bool active;
    double started_at;
    struct list waiters;
};

/* Zeroed before its first use. */
struct flight_wait {
    struct waiter waiter;
    struct timer *patience;
    struct flight *flight;
    const struct asker *asker;
    void (*resume)(void *argument, bool landed);
    void *argument;
};

void flight_start(struct flight *flight);
void flight_land(struct flight *flight);

/* resume is called once from the loop: when the flight lands, or with landed false after the asker was parked. */
void flight_wait(struct flight_wait *wait, struct flight *flight, const struct asker *asker,
                 void (*resume)(void *, bool), void *argument);
void flight_wait_cancel(struct flight_wait *wait);
