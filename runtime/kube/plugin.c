/* Runs a kubeconfig's exec plugin and checks its reply. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"
#include "deployer/loop.h"
#include "deployer/text.h"
#include "deployer/worker.h"

#define DEADLINE 60.0
#define POLL_MILLISECONDS 20

struct run {
    json_object *exec;
    char **arguments, **environment; /* both end with NULL */
    struct buffer output;
    struct failure failure;
    void (*done)(void *, json_object *, const struct failure *);
    void *argument;
};

static const char *text_of(json_object *value)
{
    return value ? json_object_get_string(value) : "";
}

static char **arguments_of(json_object *exec)
{
    json_object *list = json_at(exec, "args");
    char **arguments = mem_zeroed((json_length(list) + 2) * sizeof(char *));

    arguments[0] = mem_string(json_string_at(exec, "command"));
    for (size_t i = 0; i < json_length(list); i++)
        arguments[i + 1] = mem_string(text_of(json_object_array_get_idx(list, i)));
    return arguments;
}

static char **environment_of(json_object *exec)
{
    json_object *list = json_at(exec, "env");
    struct map variables = {0};
    size_t count = 0;

    for (char **entry = environ; *entry; entry++) {
        char *name = mem_copy(*entry, strcspn(*entry, "="));

        free(map_put(&variables, name, mem_string(*entry)));
        free(name);
    }
    for (size_t i = 0; i < json_length(list); i++) {
        json_object *item = json_object_array_get_idx(list, i);
        const char *name = text_of(json_at(item, "name"));

        free(map_put(&variables, name, mem_format("%s=%s", name, text_of(json_at(item, "value")))));
    }
    free(map_put(&variables, "KUBERNETES_EXEC_INFO",
                 mem_format("KUBERNETES_EXEC_INFO=%s", json_text(json_at(exec, "info")))));
    char **environment = mem_zeroed((variables.count + 1) * sizeof(char *));
    MAP_EACH (variable, &variables)
        environment[count++] = variable->value;
    map_clear(&variables, NULL);
    return environment;
}

static void free_strings(char **strings)
{
    for (char **string = strings; *string; string++)
        free(*string);
    free(strings);
}

/* The wait status, or -1 if the plugin had to be killed. */
static int collect(struct run *run, pid_t child, int output, const atomic_bool *stopping)
{
    double deadline = clock_steady() + DEADLINE;
    struct pollfd readable = {.fd = output, .events = POLLIN};
    char chunk[4096];
    int status;

    while (!*stopping && !run->output.overflowed && clock_steady() < deadline) {
        if (readable.fd < 0 && waitpid(child, &status, WNOHANG) == child)
            return status;
        if (poll(&readable, 1, POLL_MILLISECONDS) <= 0)
            continue;
        ssize_t size = read(output, chunk, sizeof chunk);
        if (size > 0)
            buffer_add(&run->output, chunk, (size_t)size);
        else
            readable.fd = -1;
    }
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return -1;
}

static void run_plugin(void *argument, const atomic_bool *stopping)
{
    struct run *run = argument;
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) < 0) {
        fail_retryable(&run->failure, "Unauthorized", "cannot run %s: %m", run->arguments[0]);
        return;
    }
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int error = posix_spawnp(&child, run->arguments[0], &actions, NULL, run->arguments, run->environment);
    close(ends[1]);
    if (error)
        fail_retryable(&run->failure, "Unauthorized", "cannot run %s: %s", run->arguments[0], strerror(error));
    else if (collect(run, child, ends[0], stopping) != 0)
        fail_retryable(&run->failure, "Unauthorized", "the exec plugin %s failed or took too long", run->arguments[0]);
    close(ends[0]);
    posix_spawn_file_actions_destroy(&actions);
}

static void finish(void *argument)
{
    struct run *run = argument;
    json_object *reply = NULL;

    if (!failed(&run->failure)) {
        json_parse(&reply, buffer_text(&run->output), run->output.size, &run->failure);
        bool has_certificate =
            json_string_at(reply, "status.clientCertificateData") && json_string_at(reply, "status.clientKeyData");
        if (!text_equal(json_string_at(reply, "apiVersion"), json_string_at(run->exec, "apiVersion")) ||
            !(json_string_at(reply, "status.token") || has_certificate))
            fail_retryable(&run->failure, "Unauthorized", "the exec plugin %s printed no ExecCredential of version %s",
                           run->arguments[0], json_string_at(run->exec, "apiVersion"));
    }
    run->done(run->argument, failed(&run->failure) ? NULL : json_at(reply, "status"), &run->failure);
    json_object_put(reply);
    buffer_clear(&run->output);
    free_strings(run->arguments);
    free_strings(run->environment);
    free(run);
}

void plugin_run(json_object *exec, void (*done)(void *, json_object *, const struct failure *), void *argument)
{
    struct run *run = mem_zeroed(sizeof *run);

    *run = (struct run){.exec = exec,
                        .arguments = arguments_of(exec),
                        .environment = environment_of(exec),
                        .output.limit = MIB,
                        .done = done,
                        .argument = argument};
    worker_start(run_plugin, finish, run);
}
