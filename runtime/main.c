#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "deployer/command.h"
#include "deployer/operator.h"

/* The layout is the same in the build folder and when installed: the scripts lie beside the program's folder.
 * Returns their folder, which the caller frees. */
static char *read_bundled_scripts(struct scripts *scripts, struct failure *failure)
{
    static const char *const places[] = {"../share/itz-deployer/scripts", "scripts"};
    char *program = realpath("/proc/self/exe", NULL);
    const char *home = program ? dirname(program) : ".";
    char *found = NULL;

    for (size_t i = 0; i < COUNT_OF(places) && !found; i++) {
        char *folder = mem_format("%s/%s", home, places[i]);

        if (access(folder, F_OK) == 0)
            scripts_add_folder(scripts, found = folder, failure);
        else
            free(folder);
    }
    if (!found)
        fail(failure, "NotFound", "the bundled scripts are missing from %s/%s", home, places[0]);
    free(program);
    return found;
}

int main(int count, char **arguments)
{
    struct failure failure = {0};
    struct scripts bundled = {.is_static = true};
    struct flags flags;
    char *scripts_dir = NULL;
    int status = 0;

    if (!flags_parse(&flags, count, arguments, &failure)) {
        fprintf(stderr, "itz-deployer: %s\nTry %s %s%s--help.\n", failure.message, flags.program,
                flags.verb ? flags.verb->name : "", flags.verb ? " " : "");
        json_object_put(flags.options);
        return 2;
    }
    log_configure(flags.log);
    if (!flags.help && !flags.version)
        flags.scripts_dir = scripts_dir = read_bundled_scripts(&bundled, &failure);
    if (flags.help)
        flags_print_usage(&flags);
    else if (flags.version)
        puts("itz-deployer " DEPLOYER_VERSION);
    else if (!failed(&failure) && flags.verb)
        status = command_run(&flags, &bundled);
    else if (failed(&failure) || !operator_run(&flags, &bundled, &failure))
        LOG(LOG_ERROR, failure.message, NULL);
    scripts_clear(&bundled);
    free(scripts_dir);
    json_object_put(flags.options);
    return failed(&failure) ? 1 : status;
}
