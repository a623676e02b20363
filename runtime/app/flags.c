#include "deployer/flags.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "deployer/scope.h"
#include "deployer/text.h"

#define UNUSED "accepted for the Go operator's manifests, and unused"
#define FLAGS_OF_VERBS 6 /* the first ones; the rest are the operator's */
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

void flags_print_usage(const struct flags *flags)
{
    if (flags->verb) {
        verb_print_help(flags->verb, flags->program);
        return;
    }
    puts("Usage:\n"
         "  itz-deployer [flags]         run the operator\n"
         "  itz-deployer VERB [flags]    or, through a link named kubectl-deployer, kubectl deployer VERB\n"
         "  itz-deployer VERB --help     show the verb's flags and an example\n"
         "\nVerbs:");
    verbs_print_summaries();
    puts("\nFlags:");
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
    if (!flags->verb && text_equal(word, "help"))
        return flags->help = true;
    if (!flags->verb)
        return (flags->verb = verb_named(word)) || fail(failure, "Usage", "there is no verb \"%s\"", word);
    if (!flags->verb->argument || flags->argument)
        return fail(failure, "Usage", "unexpected argument \"%s\"", word);
    flags->argument = word;
    return true;
}

static bool take_option(struct flags *flags, const struct verb_option *option, const char *value,
                        struct failure *failure)
{
    if (!option->value && !text_equal(value, "true") && !text_equal(value, "false"))
        return fail(failure, "Usage", "\"%s\" is no value for --%s", value, option->name);
    json_object *given = option->value ? json_object_new_string(value) : json_object_new_boolean(*value == 't');
    if (option->repeats && !json_at(flags->options, option->name))
        json_set(flags->options, option->name, json_object_new_array());
    if (option->repeats)
        json_object_array_add(json_at(flags->options, option->name), given);
    else
        json_set(flags->options, option->name, given);
    return true;
}

/* Takes the flag at `words`, and moves on to its value if that stands apart. The words end with NULL. */
static bool take_flag(struct parser *parser, char ***words, struct failure *failure)
{
    bool is_short = (**words)[1] != '-';
    const char *name = **words + (is_short ? 1 : 2);
    size_t size = strcspn(name, "=");
    const struct verb *verb = parser->flags->verb;

    if (is_short && verb && !flag_named(name, size) && !verb_option_named(verb, name, size))
        size = 1; /* as in -ojson or -nshop */
    const struct flag *flag = flag_named(name, size);
    const struct verb_option *option = flag ? NULL : verb_option_named(verb, name, size);
    if (!flag && !option)
        return fail(failure, "Usage", "there is no flag --%.*s", (int)strcspn(name, "="), name);
    bool takes_value = flag ? flag->value : option->value;
    const char *value = name[size] ? name + size + (name[size] == '=') : takes_value ? (*words)[1] : "true";
    if (!value)
        return fail(failure, "Usage", "--%s needs a value", flag ? flag->name : option->name);
    *words += takes_value && !name[size];
    if (option)
        return take_option(parser->flags, option, value, failure);
    return set(parser, flag, value) ||
           fail(failure, "Usage", "\"%s\" is no value for --%s: %s", value, flag->name, flag->help ? flag->help : "");
}

static bool check_verb(struct flags *flags, struct failure *failure)
{
    const struct verb *verb = flags->verb;

    if (!verb && !text_equal(flags->program, "itz-deployer")) /* nobody means to start an operator that way */
        return fail(failure, "Usage", "name a verb, such as list or follow");
    json_object_object_foreach (flags->options, name, value) {
        if (value && !verb_takes(verb, verb_option_named(verb, name, strlen(name))))
            return fail(failure, "Usage", "--%s is not for %s", name, verb ? verb->name : "the operator");
    }
    if (!verb)
        return true;
    if (verb->argument && *verb->argument != '[' && !flags->argument)
        return fail(failure, "Usage", "%s needs a %s", verb->name, verb->argument);
    if (verb->argument_is_policy)
        flags->policy_dir = flags->argument;
    if (verb->required &&
        !(text_equal(verb->required, "policy-dir") ? !!flags->policy_dir : !!json_at(flags->options, verb->required)))
        return fail(failure, "Usage", "%s needs --%s", verb->name, verb->required);
    return true;
}

static void offer(json_object *offers, const char *prefix, const char *name)
{
    char *word = mem_format("%s%s", prefix, name);

    json_object_array_add(offers, json_object_new_string(word));
    free(word);
}

/* Turns a command line that is still being typed into a call of `complete`, with what may stand at its last word. */
static void complete(struct flags *flags, const char *last, bool is_value)
{
    const struct verb *verb = flags->verb;
    json_object *offers = json_object_new_array();

    for (const struct verb *each = VERBS; !verb && !is_value && *last != '-' && each->name; each++)
        offer(offers, "", each->name);
    for (const struct verb_option *option = NULL; *last == '-' && (option = verb_next_option(verb, option));)
        offer(offers, "--", option->name);
    for (size_t i = 0; *last == '-' && i < COUNT_OF(FLAGS) && (!verb || i < FLAGS_OF_VERBS); i++)
        if (FLAGS[i].help)
            offer(offers, "--", FLAGS[i].name);
    json_set(flags->options, "offers", offers);
    if (verb && verb->argument && !flags->argument && !is_value && *last != '-')
        json_set(flags->options, "wanted", json_object_new_string(verb->argument));
    flags->verb = &COMPLETE;
    flags->argument = last;
    flags->policy_dir = NULL;
    flags->help = flags->version = false;
}

bool flags_parse(struct flags *flags, int count, char **arguments, struct failure *failure)
{
    struct parser parser = {.flags = flags};
    const char *program = basename(arguments[0]);
    bool asks_itself = count > 1 && text_equal(arguments[1], "__complete");
    bool completes = asks_itself || strstr(program, "kubectl_complete-"); /* as kubectl asks a plugin */
    char **words = arguments + 1 + asks_itself;
    const char *last = "";

    *flags = (struct flags){.options = json_object_new_object(),
                            .program = strstr(program, "kubectl") ? "kubectl deployer" : "itz-deployer",
                            .probe_address = ":8081",
                            .metrics_cert_name = "tls.crt",
                            .metrics_cert_key = "tls.key",
                            .metrics_secure = true,
                            .most_reconciles = 5,
                            .log.level = LOG_INFO};
    if (completes && *words) {
        last = arguments[count - 1];
        arguments[count - 1] = NULL;
    }
    for (; *words && !failed(failure); words++)
        if (**words != '-' || !(*words)[1])
            take_word(flags, *words, failure);
        else
            take_flag(&parser, &words, failure);
    if (completes) {
        complete(flags, last, failed(failure));
        *failure = (struct failure){0};
    }
    flags->kubeconfig.as_kubectl = flags->verb != NULL;
    return !failed(failure) && (completes || flags->help || flags->version || check_verb(flags, failure));
}
