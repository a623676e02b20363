#include "deployer/scripts.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "deployer/file.h"

#define LARGEST_FILE MIB
#define MOST_FILES 1000
#define LARGEST_POLICY                                                                                                 \
    (30 * MIB) /* loading copies them twice, which must fit in what one call of policy may allocate */
#define DEEPEST_FOLDER 8

/* NULL if the file is left out or refused. */
static struct script *add_empty(struct scripts *scripts, const char *origin, struct failure *failure)
{
    const char *underscore = strrchr(origin, '_');
    struct script *script = NULL;

    if (text_equal(underscore, "_spec.lua") || text_starts_with(origin, "spec/"))
        return NULL;
    char *name = mem_string(origin);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    const struct script *twin = map_get(&scripts->files, name);
    if (twin) {
        fail(failure, "Invalid", "%s:1: %s has the same name; keep one", origin, twin->origin);
    } else if (scripts->files.count >= MOST_FILES) {
        fail(failure, "TooLarge", "a policy has at most %d files", MOST_FILES);
    } else {
        script = mem_zeroed(sizeof *script);
        script->origin = mem_string(origin);
        map_put(&scripts->files, name, script);
    }
    free(name);
    return script;
}

bool scripts_add(struct scripts *scripts, const char *origin, const char *text, size_t size, struct failure *failure)
{
    struct script *script = add_empty(scripts, origin, failure);

    if (script && (scripts->size += size) > LARGEST_POLICY)
        fail(failure, "TooLarge", "a policy has at most %zu MiB of files", LARGEST_POLICY / MIB);
    else if (script)
        buffer_add(&script->text, text, size);
    return !failed(failure);
}

static bool add_path(struct scripts *scripts, const char *path, size_t root_size, int depth, struct failure *failure);

static bool add_entries(struct scripts *scripts, const char *path, size_t root_size, int depth, struct failure *failure)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort); /* in order, so that the first fault is always the same */

    if (count < 0)
        return fail(failure, "Unreadable", "cannot open %s: %m", path);
    for (int i = 0; i < count; i++) {
        char *inner = mem_format("%s/%s", path, entries[i]->d_name);

        if (!failed(failure) && entries[i]->d_name[0] != '.')
            add_path(scripts, inner, root_size, depth + 1, failure);
        free(inner);
        free(entries[i]);
    }
    free(entries);
    return !failed(failure);
}

static bool add_path(struct scripts *scripts, const char *path, size_t root_size, int depth, struct failure *failure)
{
    struct buffer text = {.limit = LARGEST_FILE};
    struct stat status;

    if (stat(path, &status) < 0) /* the kubelet leaves dangling links for a moment, but a lost module may be a denial */
        return text_equal(strrchr(path, '.'), ".lua") ? fail(failure, "Unreadable", "cannot open %s: %m", path) : true;
    if (S_ISDIR(status.st_mode))
        return depth < DEEPEST_FOLDER
                   ? add_entries(scripts, path, root_size, depth, failure)
                   : fail(failure, "TooLarge", "%s is more than %d folders deep", path, DEEPEST_FOLDER - 1);
    if (S_ISREG(status.st_mode) && scripts->is_static) {
        struct script *script = add_empty(scripts, path + root_size + 1, failure);

        if (script) {
            script->path = mem_string(path);
            script->changed_at = status.st_mtime;
        }
    } else if (S_ISREG(status.st_mode) && file_read(&text, path, failure)) {
        scripts_add(scripts, path + root_size + 1, buffer_text(&text), text.size, failure);
    }
    buffer_clear(&text);
    return !failed(failure);
}

bool scripts_add_folder(struct scripts *scripts, const char *folder, struct failure *failure)
{
    return add_entries(scripts, folder, strlen(folder), 0, failure);
}

void scripts_digest(char digest[SHA256_HEX_SIZE], const struct scripts *scripts)
{
    struct map_entry **sorted = map_sorted(&scripts->files);
    struct buffer summary = {0};

    for (size_t i = 0; i < scripts->files.count; i++) {
        const struct script *script = sorted[i]->value;

        text_sha256(digest, buffer_text(&script->text), script->text.size);
        buffer_add_format(&summary, "%s %s\n", digest, script->origin);
    }
    text_sha256(digest, buffer_text(&summary), summary.size);
    buffer_clear(&summary);
    free(sorted);
}

static void free_script(void *argument)
{
    struct script *script = argument;

    buffer_clear(&script->text);
    free(script->origin);
    free(script->path);
    free(script);
}

void scripts_clear(struct scripts *scripts)
{
    map_clear(&scripts->files, free_script);
    scripts->size = 0;
}
