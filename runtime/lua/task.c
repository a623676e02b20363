#include "deployer/task.h"

#include <lauxlib.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "deployer/loop.h"
#include "turns.h"

#define TICKS_PER_SECOND 50
#define SECONDS_AT_A_STRETCH 1 /* of processor time between two waits */
#define SECONDS_IN_ALL 10
#define OVERRUN_WORDS " s of processor time"
#define LONGEST_TASK 900.0

struct task {
    struct link link;
    struct vm *vm;
    lua_State *thread;
    int thread_reference, arguments;
    struct task_scope scope;
    struct asker patient_asker;
    struct task *root;                 /* itself, unless it is a branch */
    volatile sig_atomic_t ticks;       /* since its last wait */
    volatile sig_atomic_t total_ticks; /* of a root and its branches */
    bool forgiven;
    char overrun_at[LUA_IDSIZE + 16]; /* file:line where the time ran out, or empty */

    void *operation;
    void (*drop)(void *);
    struct turn turn;               /* it has no party if the task cannot wait */
    struct timer *stall, *deadline; /* of a root; the first fires when neither it nor a branch has run for long */
    double patience;                /* with the wait that comes next */
    task_done *done;
    void *argument;
};

static struct task *volatile running;
static struct list waiting_tasks;

/* It stays set and fires at every instruction, so a pcall that catches the error gains nothing. The error keeps
 * naming the line that was running, and not that of the pcall. */
static void out_of_time(lua_State *L, lua_Debug *where)
{
    struct task *task = running;

    if (!*task->overrun_at && lua_getinfo(L, "Sl", where))
        snprintf(task->overrun_at, sizeof task->overrun_at, "%s:%d", where->short_src, where->currentline);
    lua_pushfstring(L, "%s: used more than %d" OVERRUN_WORDS, task->overrun_at,
                    task->root->total_ticks > SECONDS_IN_ALL * TICKS_PER_SECOND ? SECONDS_IN_ALL
                                                                                : SECONDS_AT_A_STRETCH);
    lua_error(L);
}

bool task_overran(const char *error)
{
    return strstr(error, OVERRUN_WORDS) != NULL;
}

static void on_tick(int signal)
{
    struct task *task = running;

    (void)signal;
    if (!task)
        return;
    task->ticks++;
    task->root->total_ticks++;
    if (task->ticks > SECONDS_AT_A_STRETCH * TICKS_PER_SECOND ||
        task->root->total_ticks > SECONDS_IN_ALL * TICKS_PER_SECOND)
        lua_sethook(task->thread, out_of_time, LUA_MASKCOUNT, 1); /* Lua allows this in a signal handler */
}

/* Sampling costs policy nothing, where a standing hook would slow every instruction. */
static void start_ticking(void)
{
    static bool started;

    if (started)
        return;
    started = true;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM, ._sigev_un._tid = gettid()};
    struct timespec tick = {.tv_nsec = 1000000000 / TICKS_PER_SECOND};
    timer_t timer;
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){tick, tick}, NULL);
}

static void prepare(struct task *task, struct vm *vm, const struct task_scope *scope, lua_CFunction body,
                    void *argument)
{
    lua_State *L = vm_state(vm);

    start_ticking();
    *task = (struct task){.vm = vm_retain(vm), .scope = *scope, .root = task, .arguments = 1, .argument = argument};
    task->patient_asker.asked_at = clock_steady();
    if (!scope->asker)
        task->scope.asker = &task->patient_asker;
    vm_limit_memory(vm, false); /* another task may be the caller */
    lua_checkstack(L, 3);
    task->thread = lua_newthread(L); /* never reused: after an error in a hook, a thread fires no more hooks */
    task->thread_reference = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pushcfunction(task->thread, body);
    lua_pushlightuserdata(task->thread, argument);
    vm_limit_memory(vm, running && running->vm == vm);
}

static void dismantle(struct task *task)
{
    task_hold(task, NULL, NULL);
    luaL_unref(vm_state(task->vm), LUA_REGISTRYINDEX, task->thread_reference);
    vm_release(task->vm);
}

static int step(struct task *task)
{
    struct task *outer = running;
    int results;

    running = task;
    vm_limit_memory(task->vm, true);
    int status = lua_resume(task->thread, NULL, task->arguments, &results);
    vm_limit_memory(task->vm, outer && outer->vm == task->vm);
    running = outer;
    task->arguments = 0;
    return status;
}

/* Calls no metamethod, which would be policy running outside any limit. */
static const char *error_text(lua_State *L)
{
    if (lua_istable(L, -1) && lua_checkstack(L, 1)) {
        lua_pushliteral(L, "message");
        lua_rawget(L, -2);
    }
    return lua_isstring(L, -1) ? lua_tostring(L, -1) : "an error that is not text was raised";
}

bool task_run(struct vm *vm, const struct task_scope *scope, lua_CFunction body, void *argument,
              struct failure *failure)
{
    struct task task;

    prepare(&task, vm, scope, body, argument);
    bool succeeded = step(&task) == LUA_OK || fail(failure, "PolicyError", "%s", error_text(task.thread));
    dismantle(&task);
    return succeeded;
}

void task_cancel(struct task *task)
{
    task_hold(task, NULL, NULL); /* first, because its branches are of its party */
    list_remove(&task->link);
    list_remove(&task->turn.link);
    timer_free(task->stall);
    timer_free(task->deadline);
    if (task->root == task)
        party_free(task->turn.party);
    else
        party_add_branches(task->turn.party, -1);
    dismantle(task);
    free(task);
}

static void end(struct task *task, const char *error)
{
    struct task ended = *task;
    char *message = mem_string(error), *traceback = NULL;

    if (error) {
        lua_State *L = vm_state(task->vm);

        lua_checkstack(L, LUA_MINSTACK);
        luaL_traceback(L, task->thread, NULL, 0);
        traceback = mem_string(lua_tostring(L, -1));
        lua_pop(L, 1);
    }
    task_cancel(task);
    ended.done(ended.argument, message, traceback);
    free(message);
    free(traceback);
}

static void resume(void *argument)
{
    struct task *task = argument;
    bool forgiven = task->root->forgiven;

    if (task->scope.item)
        queue_item_goes_on(task->scope.item);
    task->ticks = 0;
    task->patience = TASK_PATIENCE;
    int status = step(task);
    timer_start(task->root->stall, task->patience);
    if (task->ticks > TICKS_PER_SECOND / 4 || task->root->forgiven != forgiven)
        turns_pause(); /* probes and the lease have gone unserved for long */
    if (status != LUA_YIELD)
        end(task, status == LUA_OK ? NULL : error_text(task->thread));
}

static void expire(void *task)
{
    end(task, "the call has waited for too long");
}

static void stall(void *argument)
{
    const struct task *task = argument;

    party_stalls(task->turn.party);
    if (task->scope.item)
        queue_item_steps_aside(task->scope.item);
}

static struct task *start(struct vm *vm, const struct task_scope *scope, struct party *party, lua_CFunction body,
                          task_done *done, void *argument)
{
    struct task *task = mem_zeroed(sizeof *task);

    prepare(task, vm, scope, body, argument);
    task->done = done;
    task->turn = (struct turn){.party = party, .take = resume, .argument = task};
    task_wake(task);
    return task;
}

struct task *task_start(struct vm *vm, const struct task_scope *scope, lua_CFunction body, task_done *done,
                        void *argument)
{
    struct task *task = start(vm, scope, party_new(vm, scope->key), body, done, argument);

    list_append(&waiting_tasks, &task->link, task);
    timer_start(task->stall = timer_new(stall, task), TASK_PATIENCE);
    timer_start(task->deadline = timer_new(expire, task), LONGEST_TASK);
    return task;
}

struct task *task_branch(struct task *parent, lua_CFunction body, task_done *done, void *argument)
{
    struct task *task = start(parent->vm, &parent->scope, parent->turn.party, body, done, argument);

    task->root = parent->root;
    party_add_branches(task->turn.party, 1);
    return task;
}

bool task_may_branch(const struct task *task)
{
    return party_may_branch(task->turn.party);
}

void tasks_stop(void)
{
    struct task *task;

    while ((task = list_first(&waiting_tasks)))
        end(task, "stopped");
}

bool tasks_are_running(void)
{
    return list_first(&waiting_tasks) != NULL;
}

const struct task_scope *task_scope(void)
{
    static const struct task_scope none;

    return running ? &running->scope : &none;
}

struct vm *task_vm(void)
{
    return running ? running->vm : NULL;
}

bool task_can_wait(lua_State *L)
{
    return running && running->thread == L && running->turn.party && lua_isyieldable(L);
}

struct task *task_that_can_wait(lua_State *L)
{
    if (!task_can_wait(L))
        luaL_error(L, "this call waits, which it cannot do while a module loads or inside a callback");
    return running;
}

void *task_hold(struct task *task, void *operation, void (*drop)(void *))
{
    if (task->operation)
        task->drop(task->operation);
    task->drop = drop;
    return task->operation = operation;
}

int task_wait_patiently(lua_State *L, lua_KFunction resumed, double patience)
{
    party_waits(running->turn.party);
    running->patience = patience;
    return lua_yieldk(L, 0, 0, resumed);
}

int task_wait(lua_State *L, lua_KFunction resumed)
{
    return task_wait_patiently(L, resumed, TASK_PATIENCE);
}

int task_wait_for_room(lua_State *L, size_t bytes, lua_KFunction resumed)
{
    party_expects(running->turn.party, bytes);
    task_wake(running);
    return lua_yieldk(L, 0, 0, resumed);
}

void task_wake(void *task)
{
    turn_ask(&((struct task *)task)->turn);
}

int task_yield(lua_State *L)
{
    if (!task_can_wait(L) || !turn_is_over())
        return 0;
    task_wake(running);
    return lua_yield(L, 0);
}

void task_count_as_wait(void)
{
    if (running)
        running->ticks = 0;
}

int task_rest(lua_State *L)
{
    struct task *root = task_that_can_wait(L)->root;

    root->total_ticks = 0;
    root->forgiven = false;
    timer_start(root->deadline, LONGEST_TASK);
    task_wake(running);
    return lua_yield(L, 0);
}

void *task_held(void)
{
    return running->operation;
}

int task_let_go(int results)
{
    task_hold(running, NULL, NULL);
    return results;
}

static int guard_returned(lua_State *L, int status, lua_KContext context)
{
    bool succeeded = status == LUA_OK || status == LUA_YIELD;

    (void)context;
    if (!succeeded && running && running->thread == L && lua_gethook(L) == out_of_time && !running->root->forgiven) {
        running->root->forgiven = true; /* the time limit is reset once, so that the caller can report the overrun */
        running->ticks = running->root->total_ticks = 0;
        *running->overrun_at = 0;
        lua_sethook(L, NULL, 0, 0);
    }
    if (!succeeded && running)
        vm_limit_memory(running->vm, true); /* the caller needs memory to report that the call ran out */
    luaL_checkstack(L, 1, NULL);
    lua_pushboolean(L, succeeded);
    lua_insert(L, 1);
    return lua_gettop(L);
}

int task_guard(lua_State *L)
{
    luaL_checkany(L, 1);
    return guard_returned(L, lua_pcallk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, 0, guard_returned), 0);
}
