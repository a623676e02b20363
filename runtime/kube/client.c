#include "client.h"

#include <curl/curl.h>
#include <math.h>
#include <string.h>

/* libcurl verifies the name in the URL, so tls-server-name goes there and the real host into CONNECT_TO. */
static void address_by_server_name(struct kube *kube)
{
    CURLU *parts = curl_url();
    char *host = NULL, *url = NULL;

    if (curl_url_set(parts, CURLUPART_URL, kube->url, 0) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
        curl_url_set(parts, CURLUPART_HOST, kube->config.server_name, 0) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_URL, &url, 0) == CURLUE_OK) {
        size_t size = strlen(url);

        free(kube->url);
        kube->url = mem_copy(url, size - (url[size - 1] == '/'));
        kube->connect_to = mem_format("::%s:", host);
    }
    curl_free(host);
    curl_free(url);
    curl_url_cleanup(parts);
}

struct kube *kube_new(struct kubeconfig *config)
{
    struct kube *kube = mem_zeroed(sizeof *kube);

    *kube = (struct kube){.config = *config, .url = mem_string(config->server), .writes_until = INFINITY};
    *config = (struct kubeconfig){0};
    if (kube->config.server_name)
        address_by_server_name(kube);
    return kube;
}

void kube_allow_writes_until(struct kube *kube, double deadline)
{
    kube->writes_until = deadline;
}

void kube_free(struct kube *kube)
{
    if (!kube)
        return;
    events_clear(kube);
    discovery_clear(kube);
    map_clear(&kube->watches, NULL);
    credentials_clear(&kube->credentials);
    kubeconfig_clear(&kube->config);
    free(kube->url);
    free(kube->connect_to);
    free(kube);
}
