#include "deployer/flags.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "deployer/scope.h"
#include "deployer/text.h"

#define UNUSED "accepted for the Go operator's manifests, and unused"
#define AT(field) offsetof(struct flags, field)

enum type { TEXT, FOLDER, SCOPE, BOOLEAN, COUNT, LEVEL, ENCODER, DEVELOPMENT, UNUSED_TEXT, UNUSED_BOOLEAN };

static const struct flag {
    const char *name;
    enum type type;
    size_t offset;
    const char *value, *help;
} FLAGS[] = {
    {"kubeconfig", TEXT, AT(kubeconfig.path), "FILE",
     "default: as kubectl, but the operator prefers its pod's account"},
    {"context", TEXT, AT(kubeconfig.context), "NAME", "of the kubeconfig (default: the current one)"},
    {"cluster", TEXT, AT(kubeconfig.cluster), "NAME", "of the kubeconfig (default: the context's)"},
    {"user", TEXT, AT(kubeconfig.user), "NAME", "of the kubeconfig (default: the context's)"},
    {"namespace", TEXT, AT(namespace), "NAME", "of the settings, or the Deployment (default: the context's or pod's)"},
    {"n", TEXT, AT(namespace), "NAME", NULL},
    {"policy-dir", FOLDER, AT(policy_dir), "DIR", "the site's policy (default: the ConfigMap itz-deployer-policies)"},
    {"repo", TEXT, AT(repo), "DIR", "for render: a checkout of the Deployment's repository"},
    {"max-concurrent-reconciles", COUNT, AT(most_reconciles), "N", "for each controller (default 5)"},
    {"watch-namespaces", SCOPE, AT(watch_namespaces), "LIST", "names or globs, with commas between (default: all)"},
    {"controllers", TEXT, AT(controllers), "LIST", "names, cluster-wide or *; -NAME leaves one out (default: *)"},
    {"leader-elect", BOOLEAN, AT(leader_elect), NULL, "work only while holding the lease"},
    {"health-probe-bind-address", TEXT, AT(probe_address), "ADDRESS", "/healthz and /readyz; 0 is off (default :8081)"},
    {"metrics-bind-address", TEXT, AT(metrics_address), "ADDRESS", "/metrics; 0 is off (default 0)"},
    {"metrics-secure", BOOLEAN, AT(metrics_secure), NULL, "use TLS and review the scraper's token (default true)"},
    {"metrics-cert-path", TEXT, AT(metrics_cert_path), "DIR", "default: a self-signed certificate"},
    {"metrics-cert-name", TEXT, AT(metrics_cert_name), "FILE", "default tls.crt"},
    {"metrics-cert-key", TEXT, AT(metrics_cert_key), "FILE", "default tls.key"},
    {"zap-encoder", ENCODER, 0, "FORMAT", "console or json (default console)"},
    {"zap-log-level", LEVEL, 0, "LEVEL", "debug, info, warn, error, or a verbosity above 0 (default info)"},
    {"zap-devel", DEVELOPMENT, 0, NULL, "log at the debug level, unless a level is given"},
    {"version", BOOLEAN, AT(version), NULL, "print the version"},
    {"help", BOOLEAN, AT(help), NULL, "print this"},
    {"h", BOOLEAN, AT(help), NULL, NULL},
    {"zap-stacktrace-level", UNUSED_TEXT, 0, "LEVEL", UNUSED},
    {"zap-time-encoding", UNUSED_TEXT, 0, "FORMAT", UNUSED},
    {"webhook-cert-path", UNUSED_TEXT, 0, "DIR", UNUSED},
    {"webhook-cert-name", UNUSED_TEXT, 0, "FILE", UNUSED},
    {"webhook-cert-key", UNUSED_TEXT, 0, "FILE", UNUSED},
    {"enable-http2", UNUSED_BOOLEAN, 0, NULL, UNUSED},
};

struct parser {
    struct flags *flags;
    bool level_given;
};

void flags_print_usage(void)
{
    puts("Usage:\n"
         "  itz-deployer [flags]                                    run the operator\n"
         "  itz-deployer check --policy-dir DIR                     load a site's policy, with no cluster\n"
         "  itz-deployer render FILE --repo DIR [--policy-dir DIR]  print what a Deployment would create\n"
         "  itz-deployer follow NAME [-n NAMESPACE]                 show its progress, then its outcome\n"
         "  itz-deployer rerun NAME [-n NAMESPACE]                  ask for one more attempt\n"
         "  itz-deployer rollback NAME [-n NAMESPACE]               return to the success before this attempt\n"
         "  itz-deployer cancel NAME [-n NAMESPACE]                 end the current attempt\n"
         "\nAs kubectl-deployer it is the plugin `kubectl deployer`.\n"
         "\nFlags:");
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++) {
        char *form = mem_format("%s %s", FLAGS[i].name, FLAGS[i].value ? FLAGS[i].value : "");

        if (FLAGS[i].help)
            printf("  --%-34s %s\n", form, FLAGS[i].help);
        free(form);
    }
}

static int index_of(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (text_equal(text, words[i]))
            return i;
    return -1;
}

static unsigned positive_number(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);

    return !*end && number > 0 && number <= 10000 ? (unsigned)number : 0;
}

static bool set_level(struct parser *parser, const char *value)
{
    int level = index_of(value, (const char *[]){"debug", "info", "warn", "error", "panic", NULL});

    parser->level_given = true;
    parser->flags->log.level = level < 0 ? LOG_DEBUG : level > LOG_ERROR ? LOG_ERROR : (enum log_level)level;
    return level >= 0 || positive_number(value);
}

/* False if the value does not suit the flag. */
static bool set(struct parser *parser, const struct flag *flag, const char *value)
{
    void *field = (char *)parser->flags + flag->offset;
    bool on = index_of(value, (const char *[]){"1", "t", "T", "true", "True", "TRUE", NULL}) >= 0;

    if (!flag->value && !on && index_of(value, (const char *[]){"0", "f", "F", "false", "False", "FALSE", NULL}) < 0)
        return false;
    switch (flag->type) {
    case TEXT:
        *(const char **)field = *value ? value : NULL;
        return true;
    case FOLDER: /* an empty one is refused, or a variable that was not set would drop the policy */
        *(const char **)field = value;
        return *value != '\0';
    case SCOPE: /* an empty one is refused, or a variable that was not set would take over every namespace */
        return scope_is_valid(*(const char **)field = value);
    case BOOLEAN:
        *(bool *)field = on;
        return true;
    case COUNT:
        return (*(unsigned *)field = positive_number(value)) > 0;
    case LEVEL:
        return set_level(parser, value);
    case ENCODER:
        return (parser->flags->log.json = text_equal(value, "json")) || text_equal(value, "console");
    case DEVELOPMENT:
        if (!parser->level_given)
            parser->flags->log.level = on ? LOG_DEBUG : LOG_INFO;
        return true;
    default:
        return true;
    }
}

static const struct flag *flag_named(const char *name, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
        if (strlen(FLAGS[i].name) == size && memcmp(FLAGS[i].name, name, size) == 0)
            return &FLAGS[i];
    return NULL;
}

static bool take_word(struct flags *flags, const char *word, struct failure *failure)
{
    if (!flags->command &&
        index_of(word, (const char *[]){"check", "render", "follow", "rerun", "rollback", "cancel", NULL}) >= 0)
        flags->command = word;
    else if (flags->command && !text_equal(flags->command, "check") && !flags->argument)
        flags->argument = word;
    else
        return fail(failure, "Usage", "unexpected argument \"%s\"", word);
    return true;
}

bool flags_need_cluster(const struct flags *flags)
{
    return !text_equal(flags->command, "check") && !text_equal(flags->command, "render");
}

static bool check_command(const struct flags *flags, const char *program, struct failure *failure)
{
    if (flags->help || flags->version)
        return true;
    if (!flags->command && strstr(program, "kubectl-deployer")) /* nobody means to start an operator that way */
        return fail(failure, "Usage", "name a verb: follow, rerun, rollback or cancel");
    if (flags->command && flags_need_cluster(flags) && !flags->argument)
        return fail(failure, "Usage", "%s needs the NAME of a Deployment", flags->command);
    if (text_equal(flags->command, "check") && !flags->policy_dir)
        return fail(failure, "Usage", "check needs --policy-dir DIR");
    if (text_equal(flags->command, "render"))
        return flags->argument || fail(failure, "Usage", "render needs a FILE, or - for standard input");
    return !flags->repo || fail(failure, "Usage", "--repo is for render");
}

bool flags_parse(struct flags *flags, int count, char **arguments, struct failure *failure)
{
    struct parser parser = {.flags = flags};

    *flags = (struct flags){.probe_address = ":8081",
                            .metrics_cert_name = "tls.crt",
                            .metrics_cert_key = "tls.key",
                            .metrics_secure = true,
                            .most_reconciles = 5,
                            .log.level = LOG_INFO};
    for (int i = 1; i < count; i++) {
        if (*arguments[i] != '-' || !arguments[i][1]) {
            if (!take_word(flags, arguments[i], failure))
                return false;
            continue;
        }
        const char *name = arguments[i] + (arguments[i][1] == '-' ? 2 : 1);
        size_t size = strcspn(name, "=");
        const struct flag *flag = flag_named(name, size);
        if (!flag)
            return fail(failure, "Usage", "there is no flag --%.*s", (int)size, name);
        const char *value = name[size] ? name + size + 1 : flag->value ? arguments[++i] : "true";
        if (!value)
            return fail(failure, "Usage", "--%s needs a value", flag->name);
        if (!set(&parser, flag, value))
            return fail(failure, "Usage", "\"%s\" is no value for --%s: %s", value, flag->name,
                        flag->help ? flag->help : "");
    }
    flags->kubeconfig.as_kubectl = flags->command != NULL;
    return check_command(flags, basename(arguments[0]), failure);
}
