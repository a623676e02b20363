#include "deployer/loop.h"

#include <event2/event.h>
#include <event2/thread.h>
#include <math.h>
#include <signal.h>
#include <time.h>

#include "deployer/memory.h"

#define LONGEST_TIMER (366 * 86400.0)

struct timer {
    struct event *event;
    void (*fire)(void *);
    void *argument;
    bool imminent; /* it has been started with 0 */
};

static struct event_base *base;
static _Thread_local double set_time;

void loop_open(void)
{
    struct event_config *config;

    signal(SIGPIPE, SIG_IGN);
    evthread_use_pthreads();
    config = event_config_new();
    /* Timers then agree with clock_steady, so a wait is over when its timer fires. */
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    base = event_base_new_with_config(config);
    event_config_free(config);
}

void loop_close(void)
{
    event_base_free(base);
    base = NULL;
}

struct event_base *loop_base(void)
{
    return base;
}

void loop_turn(void)
{
    event_base_loop(base, EVLOOP_ONCE);
}

static double read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double clock_running(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double clock_steady(void)
{
    return clock_is_set() ? set_time : clock_running();
}

double clock_set(double seconds)
{
    double before = set_time;

    set_time = seconds;
    return before;
}

bool clock_is_set(void)
{
    return set_time > 0;
}

double clock_unix(void)
{
    return read_clock(CLOCK_REALTIME);
}

static void on_timer(evutil_socket_t socket, short what, void *argument)
{
    struct timer *timer = argument;

    (void)socket, (void)what;
    timer->imminent = false;
    timer->fire(timer->argument);
}

struct timer *timer_new(void (*fire)(void *), void *argument)
{
    struct timer *timer = mem_zeroed(sizeof *timer);

    *timer = (struct timer){evtimer_new(base, on_timer, timer), fire, argument, false};
    return timer;
}

void timer_start(struct timer *timer, double seconds)
{
    long long microseconds = (long long)ceil(fmin(fmax(seconds, 0), LONGEST_TIMER) * 1e6);

    if (timer->imminent && !microseconds) /* or a steady flow of events would put it off for ever */
        return;
    timer->imminent = !microseconds;
    evtimer_add(timer->event, (&(struct timeval){microseconds / 1000000, microseconds % 1000000}));
}

void timer_stop(struct timer *timer)
{
    timer->imminent = false;
    evtimer_del(timer->event);
}

void timer_free(struct timer *timer)
{
    if (timer)
        event_free(timer->event);
    free(timer);
}
