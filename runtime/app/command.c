#include "deployer/command.h"

#include <stdio.h>

#include "../lua/binding.h"
#include "console.h"
#include "deployer/http.h"
#include "deployer/loop.h"
#include "deployer/repo.h"
#include "deployer/worker.h"
#include "rehearsal.h"

struct command {
    const struct flags *flags;
    const struct scripts *bundled;
    struct vm *vm;
    struct timer *next_call;
    double after; /* negative once it has ended */
    bool over;
    int status;
    struct failure cluster_fault; /* why there is none, for a verb that can do without */
};

static int command_returned(lua_State *L, int status, lua_KContext context)
{
    struct command *command = lua_touserdata(L, 1);
    int result = lua_gettop(L);

    (void)status, (void)context;
    command->after = lua_type(L, result) == LUA_TNUMBER ? lua_tonumber(L, result) : -1;
    if (lua_istable(L, result))
        command->status = (int)optional_number(L, result, "exit", 0);
    else if (command->after < 0 && lua_toboolean(L, result))
        command->status = 0;
    return 0;
}

static int run_module(lua_State *L)
{
    const struct command *command = lua_touserdata(L, 1);

    vm_push_module(L, lua_pushfstring(L, "commands.%s", command->flags->verb->name));
    vm_push_primitives(L);
    console_push(L, command->flags);
    rehearsal_extend_console(L, command->bundled, &command->flags->kubeconfig);
    set_text(L, "cluster_fault", failed(&command->cluster_fault) ? command->cluster_fault.message : NULL);
    lua_callk(L, 2, 1, 0, command_returned);
    return command_returned(L, LUA_OK, 0);
}

static void finish_call(void *argument, const char *error, const char *traceback)
{
    struct command *command = argument;

    (void)traceback;
    if (error)
        console_report(error);
    command->over = error || command->after < 0 || ferror(stdout);
    timer_start(command->next_call, command->after);
}

/* A command that lasts for hours is many short calls, each within the limits of a task. */
static void call_module(void *argument)
{
    struct command *command = argument;

    if (!command->over)
        task_start(command->vm, &(struct task_scope){0}, run_module, finish_call, command);
}

static bool connect_host(struct command *command, struct host *host, struct failure *failure)
{
    const struct flags *flags = command->flags;
    struct kubeconfig config = {0};

    if (flags->verb->cluster != NO_CLUSTER)
        kubeconfig_load(&config, &flags->kubeconfig,
                        flags->verb->cluster == NEEDS_CLUSTER ? failure : &command->cluster_fault);
    if (failed(failure))
        return false;
    host->namespace = mem_string(flags->namespace   ? flags->namespace
                                 : config.namespace ? config.namespace
                                                    : "itz-deployer");
    host->kube = config.server ? kube_new(&config) : NULL;
    return true;
}

int command_run(const struct flags *flags, const struct scripts *bundled)
{
    int fault_status = flags->verb->faults_exit_2 ? 2 : 1;
    struct command command = {.flags = flags, .bundled = bundled, .status = fault_status};
    struct failure failure = {0};
    struct host host = {0};
    bool reads_git = verb_takes(flags->verb, &(struct verb_option){.name = "repo"});

    loop_open();
    http_open();
    if (reads_git)
        repos_open();
    command.next_call = timer_new(call_module, &command);
    if (connect_host(&command, &host, &failure)) {
        /* With no file of the site's, which could replace a module and so get the user's files and credentials. */
        command.vm = vm_new(&host, bundled, &(struct scripts){0}, NULL);
        call_module(&command);
    } else {
        console_report(failure.message);
    }
    while (!failed(&failure) && !command.over)
        loop_turn();
    tasks_stop();
    workers_stop();
    vm_release(command.vm);
    kube_free(host.kube);
    free((char *)host.namespace);
    timer_free(command.next_call);
    if (reads_git)
        repos_close();
    http_close();
    loop_close();
    return ferror(stdout) ? fault_status : command.status;
}
