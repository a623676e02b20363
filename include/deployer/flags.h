/* The command line, in Go's syntax: one dash or two, and =value or a separate value but for booleans. */
#pragma once

#include "deployer/failure.h"
#include "deployer/json.h"
#include "deployer/kubeconfig.h"
#include "deployer/log.h"
#include "deployer/verbs.h"

/* The strings are borrowed from the arguments. */
struct flags {
    const struct verb *verb; /* NULL for the operator itself */
    const char *argument;
    json_object *options; /* the verb's, by name; the caller releases it */
    const char *program;  /* as the user calls it */
    const char *scripts_dir;
    struct kubeconfig_choice kubeconfig;
    const char *namespace, *policy_dir;
    const char *watch_namespaces, *controllers;
    const char *probe_address, *metrics_address; /* "0" is off */
    const char *metrics_cert_path, *metrics_cert_name, *metrics_cert_key;
    bool metrics_secure, leader_elect, help, version;
    unsigned most_reconciles;
    struct log_options log;
};

bool flags_parse(struct flags *flags, int count, char **arguments, struct failure *failure);
void flags_print_usage(const struct flags *flags);
