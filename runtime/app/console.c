#include "console.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../lua/binding.h"
#include "deployer/file.h"
#include "deployer/secret.h"
#include "deployer/text.h"
#include "program.h"

#define LARGEST_FILE (16 * MIB)

static int print_text(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);

    fwrite(text, 1, size, stdout);
    fflush(stdout);
    return 0;
}

void console_report(const char *line)
{
    struct buffer scrubbed = {0};

    secret_scrub(&scrubbed, line, strlen(line), NULL);
    fprintf(stderr, "%s\n", buffer_text(&scrubbed));
    buffer_clear(&scrubbed);
}

static int report_line(lua_State *L)
{
    console_report(luaL_checkstring(L, 1));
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

/* (path, text) */
static int write_file(lua_State *L)
{
    struct failure failure = {0};
    size_t size;
    const char *path = check_text(L, 1), *text = luaL_checklstring(L, 2, &size);

    if (!file_create(path, text, size, &failure))
        return push_failure(L, &failure);
    lua_pushboolean(L, true);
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

void console_push(lua_State *L, const struct flags *flags)
{
    static const luaL_Reg functions[] = {
        {"list", list_folder}, {"print", print_text}, {"read", read_file}, {"report", report_line},
        {"run", program_run},  {"write", write_file}, {NULL, NULL}};

    luaL_newlib(L, functions);
    describe_terminal(L);
    set_text(L, "argument", flags->argument);
    set_text(L, "policy_dir", flags->policy_dir);
    set_text(L, "scripts_dir", flags->scripts_dir);
    set_text(L, "namespace", flags->namespace);
    push_json(L, flags->options);
    lua_setfield(L, -2, "options");
}
