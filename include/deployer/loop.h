/* The process's one event loop, and its clocks. Only the clocks may be used from other threads. */
#pragma once

#include <stdbool.h>

struct event_base;
struct timer;

void loop_open(void);
void loop_close(void);
struct event_base *loop_base(void);
/* Waits for something to happen, and handles it. */
void loop_turn(void);

/* Seconds that never go back. */
double clock_steady(void);
double clock_unix(void);
/* For the mock kit: clock_steady stands at that time, and waits have no jitter, until this is called with 0. It returns
 * what was set before. Timers and clock_running take no notice. */
double clock_set(double seconds);
bool clock_is_set(void);
double clock_running(void);

/* The callback may free its timer. */
struct timer *timer_new(void (*fire)(void *), void *argument);
/* Replaces an earlier start. With 0 it fires on the loop's next turn. */
void timer_start(struct timer *timer, double seconds);
void timer_stop(struct timer *timer);
void timer_free(struct timer *timer);
