/* rt.parallel: a call for each item of a list, each in a branch of the task, so that their waits overlap. */
#include "binding.h"

/* The slots of the table that the branches share. */
enum { LIST = 1, CALL, ERROR };

struct branch {
    struct fan *fan;
    struct task *task; /* NULL while it is free */
    lua_Integer index;
};

struct fan {
    struct task *parent;
    lua_State *state;
    int shared; /* a registry reference */
    lua_Integer count, started;
    lua_Integer failed; /* the earliest item whose call has raised, or 0 */
    bool stopped;
    unsigned under_way;
    struct branch branches[TASK_MOST_BRANCHES];
};

static void drop_fan(void *argument)
{
    struct fan *fan = argument;

    for (size_t i = 0; i < TASK_MOST_BRANCHES; i++)
        if (fan->branches[i].task)
            task_cancel(fan->branches[i].task);
    luaL_unref(fan->state, LUA_REGISTRYINDEX, fan->shared);
    free(fan);
}

/* The stack is: the branch, the shared table, then the call's result or its error. */
static int call_returned(lua_State *L, int status, lua_KContext context)
{
    const struct branch *branch = lua_touserdata(L, 1);
    struct fan *fan = branch->fan;
    bool raised = status != LUA_OK && status != LUA_YIELD;

    (void)context;
    fan->stopped |= raised || (lua_isboolean(L, -1) && !lua_toboolean(L, -1));
    if (raised && (!fan->failed || branch->index < fan->failed)) {
        fan->failed = branch->index;
        lua_rawseti(L, 2, ERROR);
    }
    return 0;
}

static int run_call(lua_State *L)
{
    const struct branch *branch = lua_touserdata(L, 1);

    if (branch->fan->stopped) /* an earlier call ended the work before this one had its turn */
        return 0;
    lua_rawgeti(L, LUA_REGISTRYINDEX, branch->fan->shared);
    lua_rawgeti(L, 2, CALL);
    lua_rawgeti(L, 2, LIST);
    lua_rawgeti(L, -1, branch->index);
    lua_remove(L, -2);
    lua_pushinteger(L, branch->index);
    return call_returned(L, lua_pcallk(L, 2, 1, 0, 0, call_returned), 0);
}

static void start_branches(struct fan *fan);

static void branch_ended(void *argument, const char *error, const char *traceback)
{
    struct branch *branch = argument;
    struct fan *fan = branch->fan;

    (void)traceback;
    if (error && !fan->failed) { /* there was no memory to make the call with */
        fan->failed = branch->index;
        fan->stopped = true;
    }
    branch->task = NULL;
    fan->under_way--;
    start_branches(fan);
    if (!fan->under_way)
        task_wake(fan->parent);
}

static void start_branches(struct fan *fan)
{
    for (struct branch *branch = fan->branches; !fan->under_way || task_may_branch(fan->parent); branch++) {
        if (fan->stopped || fan->started == fan->count)
            return;
        if (branch->task)
            continue;
        *branch = (struct branch){fan, task_branch(fan->parent, run_call, branch_ended, branch), ++fan->started};
        fan->under_way++;
    }
}

static int all_ended(lua_State *L, int status, lua_KContext context)
{
    bool raised = ((const struct fan *)task_held())->failed > 0;

    (void)status, (void)context;
    task_let_go(0);
    if (!raised)
        return 0;
    lua_rawgeti(L, 3, ERROR);
    return lua_error(L);
}

/* (list, call) */
int call_in_parallel(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    struct task *task = task_that_can_wait(L);
    lua_Integer count = (lua_Integer)lua_rawlen(L, 1);

    if (!count)
        return 0;
    lua_settop(L, 2);
    lua_createtable(L, ERROR, 0);
    lua_pushvalue(L, 1);
    lua_rawseti(L, 3, LIST);
    lua_pushvalue(L, 2);
    lua_rawseti(L, 3, CALL);
    lua_pushliteral(L, "not enough memory");
    lua_rawseti(L, 3, ERROR);
    lua_pushvalue(L, 3);
    int shared = luaL_ref(L, LUA_REGISTRYINDEX);
    struct fan *fan = task_hold(task, mem_zeroed(sizeof *fan), drop_fan);
    *fan = (struct fan){.parent = task, .state = vm_state(task_vm()), .shared = shared, .count = count};
    start_branches(fan);
    return task_wait(L, all_ended);
}
