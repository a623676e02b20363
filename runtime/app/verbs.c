#include "deployer/verbs.h"

#include <stdio.h>
#include <string.h>

#include "deployer/memory.h"
#include "deployer/text.h"

static const struct verb_option OPTIONS[] = {
    {"all-namespaces", NULL, "in every namespace", 'A', false},
    {"field-selector", "FIELDS", "only those whose fields match, such as status.phase=Failed", 0, false},
    {"filename", "FILE", "the Deployments; - is standard input", 'f', false},
    {"follow", NULL, "go on until the attempt ends", 'f', false},
    {"operator-namespace", "NAME", "of the installed policy and settings (default: the one that has settings)", 0,
     false},
    {"output", "WHAT", "json, or for capture the folder to write to", 'o', false},
    {"policy-dir", "DIR", "a folder of policy, in place of any that is installed", 0, false},
    {"repo", "[NAME=]DIR", "a local checkout in place of the Git host; it can be repeated", 0, true},
    {"selector", "LABELS", "only those whose labels match", 'l', false},
    {"send-http", NULL, "send the hooks' HTTP requests, which may have effects", 0, false},
};

const struct verb VERBS[] = {
    {"list", NULL, "all-namespaces field-selector output selector", .cluster = NEEDS_CLUSTER,
     .summary = "show each Deployment's phase, release, progress and drift",
     .example = "list -A --field-selector status.phase=Failed"},
    {"follow", "NAME", .cluster = NEEDS_CLUSTER, .summary = "show its progress, then its outcome",
     .example = "follow shop -n team-a"},
    {"logs", "NAME", "follow", .cluster = NEEDS_CLUSTER, .summary = "print the log of its current or failed step",
     .example = "logs shop -f"},
    {"history", "NAME", "output", .cluster = NEEDS_CLUSTER, .summary = "list its attempts", .example = "history shop"},
    {"rerun", "NAME", .cluster = NEEDS_CLUSTER, .summary = "ask for one more attempt", .example = "rerun shop"},
    {"rollback", "NAME", .cluster = NEEDS_CLUSTER, .summary = "return to the success before the current attempt",
     .example = "rollback shop"},
    {"cancel", "NAME", .cluster = NEEDS_CLUSTER, .summary = "end the current attempt", .example = "cancel shop"},
    {"impact", "[FOLDER]", "all-namespaces operator-namespace output policy-dir repo send-http", "policy-dir",
     .cluster = CLUSTER_IF_ANY, .faults_exit_2 = true,
     .summary = "show what a policy would decide differently from the installed one",
     .example = "impact --policy-dir policy"},
    {"explain", "NAME", "operator-namespace policy-dir repo send-http", .cluster = NEEDS_CLUSTER,
     .summary = "show each gate and hook with its answer, and the line that gave it", .example = "explain shop"},
    {"capture", "NAME", "operator-namespace output policy-dir repo send-http", "output", .cluster = NEEDS_CLUSTER,
     .summary = "write what its reconcile reads, and a spec that repeats it", .example = "capture shop -o spec/shop"},
    {"diff", NULL, "filename operator-namespace policy-dir repo send-http", "filename", .cluster = NEEDS_CLUSTER,
     .faults_exit_2 = true, .summary = "show what applying a file would create, change and prune",
     .example = "diff -f shop.yaml"},
    {"render", "FILE", "policy-dir repo",
     .summary = "print what the Deployments in a file would create, with no cluster",
     .example = "render shop.yaml --repo ../shop --policy-dir policy"},
    {"new", "DIR", .summary = "start a folder of policy, with a hook and its spec", .example = "new policy"},
    {"check", NULL, "policy-dir", "policy-dir", .summary = "load a site's policy, with no cluster",
     .example = "check --policy-dir policy"},
    {"pack", "DIR", .argument_is_policy = true, .summary = "check a folder of policy, and print its ConfigMap",
     .example = "pack policy | kubectl replace --force -n itz-deployer -f -"},
    {"completion", "SHELL", .summary = "print the completion script for bash, zsh or fish",
     .example = "completion bash > ~/.local/share/bash-completion/completions/itz-deployer"},
    {.name = NULL},
};

const struct verb COMPLETE = {"complete", .cluster = CLUSTER_IF_ANY};

const struct verb *verb_named(const char *name)
{
    for (const struct verb *verb = VERBS; verb->name; verb++)
        if (text_equal(verb->name, name))
            return verb;
    return NULL;
}

bool verb_takes(const struct verb *verb, const struct verb_option *option)
{
    char *all = mem_format(" %s ", verb && verb->options ? verb->options : ""), *one = mem_format(" %s ", option->name);
    bool takes = strstr(all, one) != NULL;

    free(all);
    free(one);
    return takes;
}

const struct verb_option *verb_option_named(const struct verb *verb, const char *name, size_t size)
{
    const struct verb_option *found = NULL;

    for (const struct verb_option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
        bool fits =
            size == 1 ? option->letter == *name : strlen(option->name) == size && !memcmp(option->name, name, size);

        if (fits && (!found || verb_takes(verb, option)))
            found = option;
    }
    return found;
}

const struct verb_option *verb_next_option(const struct verb *verb, const struct verb_option *after)
{
    for (const struct verb_option *option = after ? after + 1 : OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++)
        if (verb_takes(verb, option))
            return option;
    return NULL;
}

void verbs_print_summaries(void)
{
    for (const struct verb *verb = VERBS; verb->name; verb++) {
        char *form = mem_format("%s %s", verb->name, verb->argument ? verb->argument : "");

        printf("  %-18s %s\n", form, verb->summary);
        free(form);
    }
}

void verb_print_help(const struct verb *verb, const char *program)
{
    printf("%s %s%s%s: %s\n\nExample:\n  %s %s\n", program, verb->name, verb->argument ? " " : "",
           verb->argument ? verb->argument : "", verb->summary, program, verb->example);
    if (verb->options)
        puts("\nFlags:");
    for (const struct verb_option *option = NULL; (option = verb_next_option(verb, option));) {
        char *form = mem_format("%s %s", option->name, option->value ? option->value : "");

        printf(option->letter ? "  -%c, " : "      ", option->letter);
        printf("--%-24s %s\n", form, option->help);
        free(form);
    }
    if (verb->cluster != NO_CLUSTER)
        puts("\nIt takes kubectl's -n, --context, --kubeconfig, --cluster and --user.");
}
