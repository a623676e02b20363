/* The token or certificate for the next request: fixed, from a file that rotates, or from an exec plugin. */
#include <math.h>
#include <string.h>

#include "client.h"
#include "deployer/file.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/secret.h"
#include "deployer/text.h"

#define TOKEN_FILE_PERIOD 50.0

static void store(struct credentials *credentials, const char *token, const char *certificate, const char *key)
{
    if (token)
        secret_remember(token, strlen(token));
    mem_replace(&credentials->token, token);
    mem_replace(&credentials->certificate, certificate);
    mem_replace(&credentials->key, key);
}

static void read_config(struct kube *kube)
{
    const struct kubeconfig *config = &kube->config;
    struct credentials *credentials = &kube->credentials;
    struct failure failure = {0};
    char *from_file = config->token_file ? file_read_text(config->token_file, &failure) : NULL;
    const char *last_good = credentials->token ? credentials->token : config->token;

    if (failed(&failure))
        LOG(LOG_WARN, "cannot read the token file", "error", failure.message);
    store(credentials, from_file && *from_file ? from_file : last_good, config->certificate, config->key);
    credentials->valid_until = config->token_file ? clock_steady() + TOKEN_FILE_PERIOD : INFINITY;
    free(from_file);
}

static void on_plugin_done(void *argument, json_object *status, const struct failure *failure)
{
    struct credentials *credentials = argument;
    const char *expiry = json_string_at(status, "expirationTimestamp");
    double expires_at = INFINITY;

    credentials->plugin_running = false;
    credentials->failure = *failure;
    if (status) {
        store(credentials, json_string_at(status, "token"), json_string_at(status, "clientCertificateData"),
              json_string_at(status, "clientKeyData"));
        if (expiry)
            text_parse_time(&expires_at, expiry);
        credentials->valid_until = clock_steady() + expires_at - clock_unix();
    }
    waiters_wake(&credentials->waiters);
}

bool credentials_ready(struct kube *kube)
{
    struct credentials *credentials = &kube->credentials;

    if (clock_steady() < credentials->valid_until)
        return true;
    if (!kube->config.exec) {
        read_config(kube);
        return true;
    }
    if (!credentials->plugin_running)
        plugin_run(kube->config.exec, on_plugin_done, credentials);
    credentials->plugin_running = true;
    return false;
}

bool credentials_expire(struct kube *kube)
{
    kube->credentials.valid_until = 0;
    return kube->config.exec || kube->config.token_file;
}

void credentials_clear(struct credentials *credentials)
{
    store(credentials, NULL, NULL, NULL);
}
