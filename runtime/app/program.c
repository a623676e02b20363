/* console.run: a command runs another program. The operator cannot. */
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../lua/binding.h"

#define LARGEST_OUTPUT (16 * MIB)

/* Waits for the program. Its output goes to files, so it never waits for us. */
static int run_into(struct buffer *outputs[2], char *const words[], struct failure *failure)
{
    FILE *files[2] = {tmpfile(), tmpfile()};
    posix_spawn_file_actions_t actions;
    int status = 0, error = files[0] && files[1] ? 0 : errno;
    char chunk[BUFSIZ];
    pid_t child = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (int i = 0; i < 2 && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, fileno(files[i]), STDOUT_FILENO + i);
    if (error || (error = posix_spawnp(&child, words[0], &actions, NULL, words, environ)))
        fail(failure, error == ENOENT ? "NoSuchProgram" : "Unreadable", "cannot run %s: %s", words[0], strerror(error));
    while (!error && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < 2; i++) {
        if (!files[i])
            continue;
        outputs[i]->limit = LARGEST_OUTPUT;
        for (ssize_t size; (size = pread(fileno(files[i]), chunk, sizeof chunk, (off_t)outputs[i]->size)) > 0;)
            if (!buffer_add(outputs[i], chunk, (size_t)size))
                break;
        fclose(files[i]);
        if (outputs[i]->overflowed)
            fail(failure, "TooLarge", "the output of %s is larger than %zu MiB", words[0], LARGEST_OUTPUT / MIB);
    }
    return status;
}

static int close_input(lua_State *L)
{
    close(*(int *)lua_touserdata(L, 1));
    return 0;
}

/* Pushes the word for { prefix, content }: the prefix and the path of a file that is only in memory, since the content
 * may be a secret. The file lasts until the call returns. */
static const char *push_input(lua_State *L, int index)
{
    size_t size;
    int *file = lua_newuserdatauv(L, sizeof *file, 0);

    luaL_checkstack(L, LUA_MINSTACK, NULL);
    *file = memfd_create("input", 0);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, close_input);
    lua_setfield(L, -2, "__close");
    lua_setmetatable(L, -2);
    lua_toclose(L, -1);
    lua_rawgeti(L, index, 1);
    lua_rawgeti(L, index, 2);
    const char *content = check_bytes(L, -1, &size);
    if (write(*file, content, size) != (ssize_t)size)
        luaL_error(L, "cannot make an input file: %s", strerror(errno));
    return lua_pushfstring(L, "%s/dev/fd/%d", check_text(L, -2), *file);
}

/* (program, argument...): no shell reads the words. */
int program_run(lua_State *L)
{
    int count = lua_gettop(L);
    char **words = push_scratch(L)->block = mem_zeroed(((size_t)count + 1) * sizeof *words);
    struct buffer *outputs[2] = {&push_scratch(L)->buffer, &push_scratch(L)->buffer};
    struct failure failure = {0};

    luaL_argcheck(L, count > 0, 1, "a program is needed");
    for (int i = 0; i < count; i++)
        words[i] = (char *)(lua_istable(L, i + 1) ? push_input(L, i + 1) : check_text(L, i + 1));
    int status = run_into(outputs, words, &failure);
    if (failed(&failure))
        return push_failure(L, &failure);
    lua_newtable(L);
    lua_pushboolean(L, status == 0);
    lua_setfield(L, -2, "succeeded");
    push_text_or_secret(L, outputs[0], false);
    lua_setfield(L, -2, "output");
    push_text_or_secret(L, outputs[1], false);
    lua_setfield(L, -2, "errors");
    return 1;
}
