#include "deployer/kubeconfig.h"

#include <libgen.h>
#include <string.h>

#include "deployer/file.h"
#include "deployer/text.h"
#include "deployer/yaml.h"

#define POD_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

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

/* `merged` maps a section to its entries by name. The first file to name an entry supplies all of it. */
static void merge_document(json_object *merged, json_object *document, const char *folder)
{
    if (!setting(merged, "current-context"))
        json_set_string(merged, "current-context", setting(document, "current-context"));
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++) {
        json_object *list = json_at(document, SECTIONS[i].section);

        if (!json_at(merged, SECTIONS[i].section))
            json_set(merged, SECTIONS[i].section, json_object_new_object());
        json_object *by_name = json_at(merged, SECTIONS[i].section);
        for (size_t j = 0; j < json_length(list); j++) {
            json_object *item = json_object_array_get_idx(list, j), *entry = json_at(item, SECTIONS[i].entry);
            const char *name = setting(item, "name");

            if (name && !json_object_object_get_ex(by_name, name, NULL)) {
                anchor_paths(entry, folder);
                json_object_object_add(by_name, name, json_object_get(entry));
            }
        }
    }
}

static bool merge_file(json_object *merged, const char *path, struct failure *failure)
{
    struct buffer text = {.limit = 16 * MIB};
    json_object *documents = NULL;

    if (file_read(&text, path, failure) &&
        !(documents = yaml_parse(buffer_text(&text), text.size, YAML_RESOLVED, failure)))
        fail(failure, "Invalid", "%s: %s", path, failure->message);
    if (json_length(documents)) {
        char *copy = mem_string(path);

        merge_document(merged, json_object_array_get_idx(documents, 0), dirname(copy));
        free(copy);
    }
    json_object_put(documents);
    buffer_clear(&text);
    return documents != NULL;
}

static bool merge_path_list(json_object *merged, const char *paths, struct failure *failure)
{
    char *copy = mem_string(paths), *rest = copy;

    for (char *path; !failed(failure) && (path = strsep(&rest, ":"));)
        if (!merge_file(merged, path, failure) && failure_is(failure, "NotFound"))
            *failure = (struct failure){0};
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

static bool read_cluster(struct kubeconfig *config, json_object *cluster, struct failure *failure)
{
    const char *server = setting(cluster, "server");

    if (!server)
        return fail(failure, "Invalid", "the kubeconfig's current context names no cluster with a server");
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
    return name ? json_object_object_get(json_at(merged, section), name) : NULL;
}

static bool read_context(struct kubeconfig *config, json_object *merged, struct failure *failure)
{
    const char *name = setting(merged, "current-context");
    json_object *context = entry_named(merged, "contexts", name);

    if (!name)
        return fail(failure, "Invalid",
                    "no kubeconfig with a current context was found; set KUBECONFIG or --kubeconfig");
    if (!context)
        return fail(failure, "Invalid", "the kubeconfig has no context \"%s\"", name);
    config->namespace = mem_string(setting(context, "namespace") ? setting(context, "namespace") : "default");
    return read_cluster(config, entry_named(merged, "clusters", setting(context, "cluster")), failure) &&
           read_user(config, entry_named(merged, "users", setting(context, "user")), failure);
}

static bool read_pod(struct kubeconfig *config, const char *host, const char *port, struct failure *failure)
{
    config->server =
        strchr(host, ':') ? mem_format("https://[%s]:%s", host, port) : mem_format("https://%s:%s", host, port);
    config->token_file = mem_string(POD_ACCOUNT "token");
    return (config->token = file_read_text(config->token_file, failure)) &&
           (config->ca = file_read_text(POD_ACCOUNT "ca.crt", failure)) &&
           (config->namespace = file_read_text(POD_ACCOUNT "namespace", failure));
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

bool kubeconfig_load(struct kubeconfig *config, const char *path, const char *context, struct failure *failure)
{
    const char *list = variable("KUBECONFIG"), *home = variable("HOME");
    const char *host = variable("KUBERNETES_SERVICE_HOST"), *port = variable("KUBERNETES_SERVICE_PORT");
    char *default_path = mem_format("%s/.kube/config", home ? home : "");
    json_object *merged = json_object_new_object();

    *config = (struct kubeconfig){0};
    *failure = (struct failure){0};
    json_set_string(merged, "current-context", context);
    if (!path && !list && !context && host && port)
        read_pod(config, host, port, failure);
    else if (path ? merge_file(merged, path, failure) : merge_path_list(merged, list ? list : default_path, failure))
        read_context(config, merged, failure);
    json_object_put(merged);
    free(default_path);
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
