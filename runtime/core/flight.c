#include "deployer/flight.h"

#include "deployer/loop.h"

#define PATIENCE 1.0 /* from the start of the work, so that those who join a stalled flight do not wait at all */

void flight_start(struct flight *flight)
{
    flight->active = true;
    flight->started_at = clock_steady();
}

void flight_land(struct flight *flight)
{
    flight->active = false;
    waiters_wake(&flight->waiters);
}

void flight_wait_cancel(struct flight_wait *wait)
{
    waiter_leave(&wait->waiter);
    timer_free(wait->patience);
    wait->patience = NULL;
}

static void on_landed(void *argument)
{
    struct flight_wait *wait = argument;

    flight_wait_cancel(wait);
    wait->resume(wait->argument, true);
}

static void on_impatient(void *argument)
{
    struct flight_wait *wait = argument;

    flight_wait_cancel(wait);
    wait->asker->park(wait->asker->argument, &wait->flight->waiters);
    wait->resume(wait->argument, false);
}

void flight_wait(struct flight_wait *wait, struct flight *flight, const struct asker *asker,
                 void (*resume)(void *, bool), void *argument)
{
    *wait = (struct flight_wait){.flight = flight, .asker = asker, .resume = resume, .argument = argument};
    waiter_join(&wait->waiter, &flight->waiters, on_landed, wait);
    if (asker->park) {
        wait->patience = timer_new(on_impatient, wait);
        timer_start(wait->patience, flight->started_at + PATIENCE - clock_steady());
    }
}
