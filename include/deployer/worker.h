/* Blocking work, off the loop. Each job has its own thread, so a stalled one delays no other. Call from the loop. */
#pragma once

#include <stdatomic.h>

/* run is called on a new thread and must return soon after *stopping turns true. done is then called on the loop. */
void worker_start(void (*run)(void *argument, const atomic_bool *stopping), void (*done)(void *argument),
                  void *argument);
/* Asks all jobs to stop, and returns when their done calls were made. */
void workers_stop(void);
