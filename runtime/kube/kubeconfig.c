#include "deployer/kubeconfig.h"

#include <libgen.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "deployer/file.h"
#include "deployer/map.h"
#include "deployer/text.h"
#include "deployer/yaml.h"

#define POD_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"
#define KUBECTL_DEFAULT_SERVER "http://localhost:8080"

/* Each section is a list of {name, <entry>: {...}}. */
static const struct {
    const char *section, *entry;
} SECTIONS[] = {{"clusters", "cluster"}, {"users", "user"}, {"contexts", "context"}};

/* kubectl writes "" for a field that is not set. */
static const char *setting(json_object *entry, const char *field)
{
    const char *text = json_string_at(entry, field);

    return text && *text ? text : NULL;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static bool check_type(json_object *value, json_type type, const char *what, struct failure *failure)
{
    return !value || json_object_is_type(value, type) ||
           fail(failure, "Invalid", "%s must be of the type %s", what, json_type_to_name(type));
}

/* A value of another type, such as `namespace: 2024`, would count as not set, and a default would take its place. */
static bool check_entry(json_object *item, const char *entry, struct failure *failure)
{
    static const char *const texts[] = {"name",           "context.cluster", "context.user",  "context.namespace",
                                        "cluster.server", "user.token",      "user.tokenFile"};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        check_type(json_at(item, texts[i]), json_type_string, texts[i], failure);
    return !failed(failure) && check_type(item, json_type_object, entry, failure) &&
           check_type(json_at(item, entry), json_type_object, entry, failure);
}

static void anchor_paths(json_object *entry, const char *folder)
{
    static const char *const fields[] = {"certificate-authority", "client-certificate", "client-key", "tokenFile",
                                         "exec.command"};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *path = setting(entry, fields[i]);

        if (!path || *path == '/' || (text_equal(fields[i], "exec.command") && !strchr(path, '/')))
            continue;
        char *anchored = mem_format("%s/%s", folder, path);
        json_set_string(entry, fields[i], anchored);
        free(anchored);
    }
}

/* The first file to name an entry supplies all of it. */
static void merge_section(json_object *by_name, json_object *list, const char *entry_key, const char *folder,
                          struct failure *failure)
{
    struct map names = {0};

    for (size_t i = 0; i < json_length(list) && !failed(failure); i++) {
        json_object *item = json_object_array_get_idx(list, i), *entry = json_at(item, entry_key);
        const char *name = setting(item, "name") ? setting(item, "name") : "";

        if (check_entry(item, entry_key, failure) && map_put(&names, name, item))
            fail(failure, "Invalid", "the %s \"%s\" is there twice", entry_key, name);
        if (!failed(failure) && !json_object_object_get(by_name, name)) {
            anchor_paths(entry, folder);
            json_object_object_add(by_name, name, entry ? json_object_get(entry) : json_object_new_object());
        }
    }
    map_clear(&names, NULL);
}

/* `merged` maps a section to its entries by name. */
static void merge_document(json_object *merged, json_object *document, const char *folder, struct failure *failure)
{
    if (setting(document, "kind") && !text_equal(setting(document, "kind"), "Config"))
        fail(failure, "Invalid", "it is a %s, and no kubeconfig", setting(document, "kind"));
    check_type(document, json_type_object, "a kubeconfig", failure);
    check_type(json_at(document, "current-context"), json_type_string, "current-context", failure);
    if (!setting(merged, "current-context"))
        json_set_string(merged, "current-context", setting(document, "current-context"));
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++) {
        const char *section = SECTIONS[i].section;

        if (!json_at(merged, section))
            json_set(merged, section, json_object_new_object());
        if (check_type(json_at(document, section), json_type_array, section, failure))
            merge_section(json_at(merged, section), json_at(document, section), SECTIONS[i].entry, folder, failure);
    }
}

static bool merge_file(json_object *merged, const char *path, struct failure *failure)
{
    struct buffer text = {.limit = 16 * MIB};
    json_object *documents = NULL;

    if (!file_read(&text, path, failure)) {
        buffer_clear(&text);
        return false;
    }
    if (json_length(documents = yaml_parse(buffer_text(&text), text.size, YAML_RESOLVED, failure))) {
        char *copy = mem_string(path);

        merge_document(merged, json_object_array_get_idx(documents, 0), dirname(copy), failure);
        free(copy);
    }
    json_object_put(documents);
    buffer_clear(&text);
    return !failed(failure) || fail(failure, "Invalid", "%s: %s", path, failure->message);
}

static void merge_if_present(json_object *merged, const char *path, struct failure *failure)
{
    if (!merge_file(merged, path, failure) && failure_is(failure, "NotFound"))
        *failure = (struct failure){0};
}

static bool merge_path_list(json_object *merged, const char *paths, struct failure *failure)
{
    char *copy = mem_string(paths), *rest = copy;

    for (char *path; !failed(failure) && (path = strsep(&rest, ":"));)
        merge_if_present(merged, path, failure);
    free(copy);
    return !failed(failure);
}

static bool read_pem(char **out, json_object *entry, const char *field, struct failure *failure)
{
    char *data_field = mem_format("%s-data", field);
    const char *path = setting(entry, field), *data = setting(entry, data_field);
    struct buffer pem = {0};

    free(data_field);
    if (path && data)
        return fail(failure, "Invalid", "the kubeconfig sets both %s and %s-data", field, field);
    if (path)
        return (*out = file_read_text(path, failure)) != NULL;
    if (data && !text_add_base64_decoded(&pem, data, strlen(data)))
        return fail(failure, "Invalid", "the kubeconfig's %s-data is not base64", field);
    *out = data ? buffer_take(&pem) : NULL;
    return true;
}

static bool read_cluster(struct kubeconfig *config, json_object *cluster, const char *server, struct failure *failure)
{
    size_t size = strlen(server) - (server[strlen(server) - 1] == '/');
    config->server = mem_format("%s%.*s", strstr(server, "://") ? "" : "https://", (int)size, server);
    config->server_name = mem_string(setting(cluster, "tls-server-name"));
    config->proxy = mem_string(setting(cluster, "proxy-url"));
    config->insecure = json_true_at(cluster, "insecure-skip-tls-verify");
    if (!read_pem(&config->ca, cluster, "certificate-authority", failure))
        return false;
    return !(config->ca && config->insecure) ||
           fail(failure, "Invalid", "the kubeconfig sets both a certificate authority and insecure-skip-tls-verify");
}

static json_object *describe_cluster(const struct kubeconfig *config)
{
    json_object *cluster = json_object_new_object();
    struct buffer ca = {0};

    json_set_string(cluster, "server", config->server);
    json_set_string(cluster, "tls-server-name", config->server_name);
    json_set_string(cluster, "proxy-url", config->proxy);
    json_set(cluster, "insecure-skip-tls-verify", json_object_new_boolean(config->insecure));
    if (config->ca)
        text_add_base64(&ca, config->ca, strlen(config->ca));
    json_set_string(cluster, "certificate-authority-data", ca.data);
    buffer_clear(&ca);
    return cluster;
}

static bool read_exec(struct kubeconfig *config, json_object *exec, struct failure *failure)
{
    const char *version = setting(exec, "apiVersion");

    if (!setting(exec, "command"))
        return fail(failure, "Invalid", "the kubeconfig's exec plugin has no command");
    if (!text_equal(version, "client.authentication.k8s.io/v1") &&
        !text_equal(version, "client.authentication.k8s.io/v1beta1"))
        return fail(failure, "Invalid",
                    "the exec plugin's apiVersion must be client.authentication.k8s.io/v1 or v1beta1");
    config->exec = json_object_get(exec);
    json_set_string(exec, "info.apiVersion", version);
    json_set_string(exec, "info.kind", "ExecCredential");
    json_set(exec, "info.spec.interactive", json_object_new_boolean(false));
    if (json_true_at(exec, "provideClusterInfo"))
        json_set(exec, "info.spec.cluster", describe_cluster(config));
    return true;
}

static bool read_user(struct kubeconfig *config, json_object *user, struct failure *failure)
{
    static const char *const unsupported[] = {"auth-provider", "username", "as"};

    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (json_at(user, unsupported[i]) && !text_equal(json_string_at(user, unsupported[i]), ""))
            return fail(failure, "Invalid", "the kubeconfig's user has \"%s\"; use a token, a certificate or exec",
                        unsupported[i]);
    if (strncasecmp(config->server, "http://", strlen("http://")) == 0) /* client-go sends no credential in the clear */
        return true;
    config->token = mem_string(setting(user, "token"));
    config->token_file = mem_string(setting(user, "tokenFile"));
    if (!read_pem(&config->certificate, user, "client-certificate", failure) ||
        !read_pem(&config->key, user, "client-key", failure))
        return false;
    if (config->certificate && !config->key)
        return fail(failure, "Invalid", "the kubeconfig has a client certificate with no key");
    if (config->token_file && !config->token && !(config->token = file_read_text(config->token_file, failure)))
        return false;
    bool is_static = config->token || config->token_file || config->certificate;
    return is_static || !json_at(user, "exec") || read_exec(config, json_at(user, "exec"), failure);
}

static json_object *entry_named(json_object *merged, const char *section, const char *name)
{
    return json_object_object_get(json_at(merged, section), name ? name : "");
}

/* What a flag names must exist. What only the context names counts as empty if it does not. */
static json_object *choose(json_object *merged, const char *section, const char *by_flag, const char *by_context,
                           struct failure *failure)
{
    json_object *entry = entry_named(merged, section, by_flag ? by_flag : by_context);

    if (by_flag && !entry && !failed(failure))
        fail(failure, "Invalid", "the kubeconfig has no %.*s \"%s\"", (int)strlen(section) - 1, section, by_flag);
    return entry;
}

static bool is_in_pod(void)
{
    return variable("KUBERNETES_SERVICE_HOST") && variable("KUBERNETES_SERVICE_PORT");
}

static bool read_pod(struct kubeconfig *config, struct failure *failure)
{
    const char *host = variable("KUBERNETES_SERVICE_HOST"), *port = variable("KUBERNETES_SERVICE_PORT");

    config->server =
        strchr(host, ':') ? mem_format("https://[%s]:%s", host, port) : mem_format("https://%s:%s", host, port);
    config->token_file = mem_string(POD_ACCOUNT "token");
    return (config->token = file_read_text(config->token_file, failure)) &&
           (config->ca = file_read_text(POD_ACCOUNT "ca.crt", failure));
}

static char *namespace_of(json_object *context, bool pod_counts)
{
    struct failure ignored = {0};

    if (setting(context, "namespace"))
        return mem_string(setting(context, "namespace"));
    if (pod_counts && variable("POD_NAMESPACE"))
        return mem_string(variable("POD_NAMESPACE"));
    char *namespace = pod_counts ? file_read_text(POD_ACCOUNT "namespace", &ignored) : NULL;
    if (!namespace || !*namespace)
        mem_replace(&namespace, "default");
    return namespace;
}

/* kubectl cannot tell its default server from one that is spelt out, unless something comes with that. */
static bool says_nothing(const struct kubeconfig *config)
{
    const char *master = variable("KUBERNETES_MASTER");

    return !config->server ||
           (text_equal(config->server, master ? master : KUBECTL_DEFAULT_SERVER) && !config->ca && !config->insecure &&
            !config->server_name && !config->proxy && !config->token && !config->certificate && !config->exec);
}

static bool read_context(struct kubeconfig *config, json_object *merged, const struct kubeconfig_choice *choice,
                         struct failure *failure)
{
    const char *name = choice->context ? choice->context : setting(merged, "current-context");
    json_object *context = choose(merged, "contexts", name, NULL, failure);
    json_object *cluster = choose(merged, "clusters", choice->cluster, setting(context, "cluster"), failure);
    json_object *user = choose(merged, "users", choice->user, setting(context, "user"), failure);
    const char *server = setting(cluster, "server");
    bool pod_counts = choice->as_kubectl && is_in_pod() && access(POD_ACCOUNT "token", F_OK) == 0;

    if (!server && choice->as_kubectl)
        server = variable("KUBERNETES_MASTER");
    if (server && !failed(failure) && read_cluster(config, cluster, server, failure))
        read_user(config, user, failure);
    if (!failed(failure) && pod_counts && says_nothing(config)) {
        kubeconfig_clear(config);
        read_pod(config, failure);
    }
    config->namespace = namespace_of(context, pod_counts);
    if (!failed(failure) && !config->server)
        fail(failure, "Invalid",
             name ? "the kubeconfig's current context names no cluster with a server"
                  : "no kubeconfig with a current context was found; set KUBECONFIG or --kubeconfig");
    return !failed(failure);
}

static bool merge_files(json_object *merged, const char *path, struct failure *failure)
{
    const char *list = variable("KUBECONFIG"), *home = variable("HOME");

    if (path || list)
        return path ? merge_file(merged, path, failure) : merge_path_list(merged, list, failure);
    char *in_home = mem_format("%s/.kube/config", home ? home : ".");
    merge_if_present(merged, in_home, failure);
    free(in_home);
    return !failed(failure);
}

bool kubeconfig_load(struct kubeconfig *config, const struct kubeconfig_choice *choice, struct failure *failure)
{
    bool is_named = choice->path || choice->context || choice->cluster || choice->user || variable("KUBECONFIG");
    json_object *merged = json_object_new_object();

    *config = (struct kubeconfig){0};
    *failure = (struct failure){0};
    if (!choice->as_kubectl && !is_named && is_in_pod()) {
        if (read_pod(config, failure))
            config->namespace = file_read_text(POD_ACCOUNT "namespace", failure);
    } else if (merge_files(merged, choice->path, failure)) {
        read_context(config, merged, choice, failure);
    }
    json_object_put(merged);
    if (failed(failure))
        kubeconfig_clear(config);
    return !failed(failure);
}

void kubeconfig_clear(struct kubeconfig *config)
{
    char *strings[] = {config->server,      config->server_name, config->proxy, config->namespace, config->ca,
                       config->certificate, config->key,         config->token, config->token_file};

    for (size_t i = 0; i < COUNT_OF(strings); i++)
        free(strings[i]);
    json_object_put(config->exec);
    *config = (struct kubeconfig){0};
}
