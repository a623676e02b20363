#include "deployer/command.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../lua/binding.h"
#include "deployer/controllers.h"
#include "deployer/file.h"
#include "deployer/http.h"
#include "deployer/loop.h"
#include "deployer/secret.h"
#include "deployer/text.h"
#include "deployer/worker.h"

#define LARGEST_FILE (16 * MIB)

struct command {
    const struct flags *flags;
    struct vm *vm;
    struct timer *next_call;
    double after; /* negative once it has ended */
    bool over, succeeded;
};

static int print_text(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);

    fwrite(text, 1, size, stdout);
    fflush(stdout);
    return 0;
}

static void report(const char *line)
{
    struct buffer scrubbed = {0};

    secret_scrub(&scrubbed, line, strlen(line), NULL);
    fprintf(stderr, "%s\n", buffer_text(&scrubbed));
    buffer_clear(&scrubbed);
}

static int report_line(lua_State *L)
{
    report(luaL_checkstring(L, 1));
    return 0;
}

static bool is_inside(const char *path, const char *folder)
{
    char *top = realpath(folder, NULL);
    size_t size = top ? strlen(top) : 0;
    bool inside = top && text_starts_with(path, top) && (!path[size] || path[size] == '/' || size == 1);

    free(top);
    return inside;
}

/* (path, inside?): finds it, with the failures that the git primitive gives. The result belongs to pushed scratch. */
static const char *locate(lua_State *L, bool folder_wanted, struct failure *failure)
{
    const char *path = check_text(L, 1), *inside = lua_isnoneornil(L, 2) ? NULL : check_text(L, 2);
    const char *joined = inside ? lua_pushfstring(L, "%s/%s", inside, path) : path;
    char *real = inside ? (push_scratch(L)->block = realpath(joined, NULL)) : (char *)path;
    struct stat status;

    if (!real || stat(real, &status) < 0)
        fail(failure, "NoSuchFile", "%s does not exist", path);
    else if (inside && !is_inside(real, inside))
        fail(failure, "BadPath", "%s leads out of the repository", path);
    else if (S_ISDIR(status.st_mode) != folder_wanted)
        fail(failure, folder_wanted ? "NotAFolder" : "NotAFile",
             folder_wanted ? "%s is not a folder" : "%s is a folder, not a file", path);
    return failed(failure) ? NULL : real;
}

static int read_file(lua_State *L)
{
    struct failure failure = {0};
    bool from_input = lua_isnoneornil(L, 2) && text_equal(check_text(L, 1), "-");
    const char *path = from_input ? "/dev/stdin" : locate(L, false, &failure);
    struct buffer *content = &push_scratch(L)->buffer;

    content->limit = LARGEST_FILE;
    if (!path || !file_read(content, path, &failure))
        return push_failure(L, &failure);
    push_text_or_secret(L, content, false);
    return 1;
}

static int list_folder(lua_State *L)
{
    struct failure failure = {0};
    const char *path = locate(L, true, &failure);
    struct map *entries = &push_scratch(L)->map;
    DIR *folder = path ? opendir(path) : NULL;

    if (path && !folder)
        fail(&failure, "Unreadable", "cannot open %s: %m", path);
    if (!folder)
        return push_failure(L, &failure);
    for (struct dirent *entry; (entry = readdir(folder));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..") && !text_equal(entry->d_name, ".git"))
            map_put(entries, entry->d_name,
                    entry->d_type == DT_DIR   ? "folder"
                    : entry->d_type == DT_LNK ? "link"
                                              : "file");
    closedir(folder);
    lua_newtable(L);
    MAP_EACH (entry, entries)
        set_text(L, entry->key, entry->value);
    return 1;
}

static void describe_terminal(lua_State *L)
{
    struct winsize size = {0};
    bool is_terminal = isatty(STDOUT_FILENO) && !text_equal(getenv("TERM"), "dumb");
    const char *no_colour = getenv("NO_COLOR");

    if (is_terminal) {
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
        lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
        lua_setfield(L, -2, "columns");
    }
    lua_pushboolean(L, is_terminal && !(no_colour && *no_colour));
    lua_setfield(L, -2, "colour");
}

static int command_returned(lua_State *L, int status, lua_KContext context)
{
    struct command *command = lua_touserdata(L, 1);

    (void)status, (void)context;
    command->after = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : -1;
    command->succeeded = command->after < 0 && lua_toboolean(L, -1);
    return 0;
}

static int run_module(lua_State *L)
{
    static const luaL_Reg console[] = {
        {"list", list_folder}, {"print", print_text}, {"read", read_file}, {"report", report_line}, {NULL, NULL}};
    const struct flags *flags = ((struct command *)lua_touserdata(L, 1))->flags;

    vm_push_module(L, lua_pushfstring(L, "commands.%s", flags->command));
    vm_push_primitives(L);
    luaL_newlib(L, console);
    describe_terminal(L);
    set_text(L, "argument", flags->argument);
    set_text(L, "repo", flags->repo);
    lua_callk(L, 2, 1, 0, command_returned);
    return command_returned(L, LUA_OK, 0);
}

static void finish_call(void *argument, const char *error, const char *traceback)
{
    struct command *command = argument;

    (void)traceback;
    if (error)
        report(error);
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

static bool connect_host(struct host *host, const struct flags *flags, struct failure *failure)
{
    struct kubeconfig config = {0};

    if (flags_need_cluster(flags) && !kubeconfig_load(&config, &flags->kubeconfig, failure))
        return false;
    host->namespace = mem_string(flags->namespace   ? flags->namespace
                                 : config.namespace ? config.namespace
                                                    : "itz-deployer");
    host->kube = config.server ? kube_new(&config) : NULL;
    return true;
}

static bool load_policy(struct command *command, const struct host *host, const struct scripts *bundled,
                        struct failure *failure)
{
    const struct flags *flags = command->flags;
    struct scripts site = {0};
    struct stat status;

    if (flags->repo && (stat(flags->repo, &status) < 0 || !S_ISDIR(status.st_mode)))
        fail(failure, "NotFound", "--repo %s is not a folder", flags->repo);
    else if (!flags->policy_dir || scripts_add_folder(&site, flags->policy_dir, failure))
        controllers_check(command->vm = vm_new(host, bundled, &site, NULL), failure);
    scripts_clear(&site);
    return !failed(failure);
}

int command_run(const struct flags *flags, const struct scripts *bundled)
{
    struct command command = {.flags = flags};
    struct failure failure = {0};
    struct host host = {0};

    loop_open();
    http_open();
    command.next_call = timer_new(call_module, &command);
    if (connect_host(&host, flags, &failure) && load_policy(&command, &host, bundled, &failure))
        call_module(&command);
    else
        report(failure.message);
    while (!failed(&failure) && !command.over)
        loop_turn();
    tasks_stop();
    workers_stop();
    vm_release(command.vm);
    kube_free(host.kube);
    free((char *)host.namespace);
    timer_free(command.next_call);
    http_close();
    loop_close();
    return command.succeeded && !ferror(stdout) ? 0 : 1;
}
