/* The commands other than the operator itself, as the command line knows them. Each is a module in scripts/commands. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct verb_option {
    const char *name;
    const char *value; /* NULL for a switch */
    const char *help;
    char letter;
    bool repeats;
};

struct verb {
    const char *name;
    const char *argument; /* as the help shows it: NULL for none, and in brackets if it may be left out */
    const char *options;  /* the names of those that it takes, between spaces */
    const char *required; /* a flag that it cannot do without */
    enum { NO_CLUSTER, NEEDS_CLUSTER, CLUSTER_IF_ANY } cluster;
    bool argument_is_policy;
    bool faults_exit_2; /* because 1 means that it has found a difference */
    const char *summary, *example;
};

extern const struct verb VERBS[]; /* the last has no name */
extern const struct verb COMPLETE;

const struct verb *verb_named(const char *name);
/* By its name or letter. Two verbs may give one letter different meanings, and `verb` may be NULL. */
const struct verb_option *verb_option_named(const struct verb *verb, const char *name, size_t size);
bool verb_takes(const struct verb *verb, const struct verb_option *option);
/* The next option of the verb, or with NULL the first. */
const struct verb_option *verb_next_option(const struct verb *verb, const struct verb_option *after);
void verbs_print_summaries(void);
void verb_print_help(const struct verb *verb, const char *program);
