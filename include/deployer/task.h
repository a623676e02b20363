/*
 * A call into policy, in a Lua thread of its own, within limits on processor time and duration. A primitive that
 * waits yields to the loop. Loop thread only.
 */
#pragma once

#include "deployer/flight.h"
#include "deployer/queue.h"
#include "deployer/vm.h"
#include "deployer/watch.h"

#define TASK_MOST_BRANCHES 16
#define TASK_PATIENCE 0.25 /* the seconds after which a wait is a long one */

struct wiring;

/* Whom a task works for. It is borrowed until the task is over; any field may be NULL or 0. */
struct task_scope {
    const char *controller, *key;
    const struct asker *asker; /* by default, one who asked at the start and waits to the end */
    struct wiring *wiring;     /* the watches whose caches it may read */
    const char *namespaces;    /* to which its lists are narrowed: see scope.h */
    struct queue_item *item;   /* it gives up its slot when the task is in a long wait */
};

struct task;

/* It gets NULL, or the error that the body raised and its traceback. The task is gone by then. */
typedef void task_done(void *argument, const char *error, const char *traceback);

/* `body` runs in the thread with `argument` as light userdata, when the namespace of the scope's key has its turn. */
struct task *task_start(struct vm *vm, const struct task_scope *scope, lua_CFunction body, task_done *done,
                        void *argument);
/* Runs a body at once. It cannot wait. */
bool task_run(struct vm *vm, const struct task_scope *scope, lua_CFunction body, void *argument,
              struct failure *failure);
/* Whether a call ended with that error because it passed the limit on processor time. */
bool task_overran(const char *error);
/* Ends every task where it stands, with the error "stopped". */
void tasks_stop(void);
bool tasks_are_running(void);
/* Whether a full heap may be due to the tasks under way, and not to what policy keeps. */
bool tasks_hold_much_memory(void);

/* The rest is for primitives. */

/* Of the task that is running; empty if there is none. */
const struct task_scope *task_scope(void);
struct vm *task_vm(void);
bool task_can_wait(lua_State *L);
/* The running task. Raises if it cannot wait here, so call it before any work is started. */
struct task *task_that_can_wait(lua_State *L);
/* Gives the task something to own, in place of what it had. It is dropped at the latest when the task ends. */
void *task_hold(struct task *task, void *operation, void (*drop)(void *));
/* Yields until task_wake, which may be given as a callback. `resumed` finds the operation with task_held. */
int task_wait(lua_State *L, lua_KFunction resumed);
int task_wait_patiently(lua_State *L, lua_KFunction resumed, double patience);
/* Yields until the task may take that much more memory. */
int task_wait_for_room(lua_State *L, size_t bytes, lua_KFunction resumed);
void task_wake(void *task);
void *task_held(void);
/* Drops the operation, and returns `results`. */
int task_let_go(int results);
/* A task with the parent's scope, which counts towards its limits. The parent's operation must own it. */
struct task *task_branch(struct task *parent, lua_CFunction body, task_done *done, void *argument);
/* Whether its namespace has fewer branches than its share, which is at most TASK_MOST_BRANCHES. */
bool task_may_branch(const struct task *task);
/* Ends a task that is not running, and does not call `done`. */
void task_cancel(struct task *task);
/* Lets others run, if the task's turn is over and it can wait here. */
int task_yield(lua_State *L);
/* For a mock, whose primitives never wait. */
void task_count_as_wait(void);
/* Like pcall, and the one way to outlive a call that has used up the task's processor time. */
int task_guard(lua_State *L);
/* Lets others run, and gives the task the limits of a new one. It is for commands, and never for policy. */
int task_rest(lua_State *L);
