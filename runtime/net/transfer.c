#include "deployer/transfer.h"

#include <math.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "deployer/file.h"
#include "deployer/proxy.h"

#define CONNECT_TIMEOUT 10.0
#define HOST_SIZE 300

static void set_pem(CURL *handle, CURLoption option, const char *pem)
{
    if (pem) {
        struct curl_blob blob = {(void *)pem, strlen(pem), CURL_BLOB_COPY};

        curl_easy_setopt(handle, option, &blob);
    }
}

/* Where Fedora, RHEL and SUSE keep their roots. NULL elsewhere: libcurl's defaults are then Debian's or the system's.
 */
static const char *bundle;

__attribute__((constructor)) static void find_bundle(void)
{
    static const char *const paths[] = {"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                        "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"};

    for (size_t i = 0; i < COUNT_OF(paths) && !bundle; i++)
        if (access(paths[i], R_OK) == 0)
            bundle = paths[i];
}

/* PEM text replaces the system's file of roots, but not its folder. Only Debian's folder has them all, so elsewhere
 * the file is added to the text. */
static void set_roots(CURL *handle, const struct transfer_route *route)
{
    struct failure unreadable = {0};
    char *system = bundle && route->ca && !route->only_ca ? file_read_text(bundle, &unreadable) : NULL;
    char *both = system ? mem_format("%s\n%s", system, route->ca) : NULL;

    if (bundle) {
        curl_easy_setopt(handle, CURLOPT_CAINFO, bundle);
        curl_easy_setopt(handle, CURLOPT_PROXY_CAINFO, bundle);
    }
    set_pem(handle, CURLOPT_CAINFO_BLOB, both ? both : route->ca);
    set_pem(handle, CURLOPT_PROXY_CAINFO_BLOB, both ? both : route->ca);
    if (route->ca && route->only_ca)
        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    free(both);
    free(system);
}

/* Each watch has a connection, which would hold 34 KB of empty buffers while it waits. */
static CURLcode release_idle_buffers(CURL *handle, void *context, void *unused)
{
    (void)handle, (void)unused;
    SSL_CTX_set_mode((SSL_CTX *)context, SSL_MODE_RELEASE_BUFFERS);
    return CURLE_OK;
}

/* A redirect that libcurl follows may lead to a host with another proxy, or none. */
static size_t choose_next_proxy(char *line, size_t one, size_t size, void *handle)
{
    static const char name[] = "Location:";

    (void)one;
    if (size < sizeof name || strncasecmp(line, name, strlen(name)) != 0)
        return size;
    char *value = mem_copy(line + strlen(name), size - strlen(name)), *rest, *current = NULL, *next = NULL;
    const char *location = strtok_r(value, " \t\r\n", &rest);
    CURLU *parts = curl_url();
    curl_easy_getinfo(handle, CURLINFO_EFFECTIVE_URL, &current);
    if (location && curl_url_set(parts, CURLUPART_URL, current, 0) == CURLUE_OK &&
        curl_url_set(parts, CURLUPART_URL, location, 0) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_URL, &next, 0) == CURLUE_OK)
        curl_easy_setopt(handle, CURLOPT_PROXY, proxy_for(next));
    curl_free(next);
    curl_url_cleanup(parts);
    free(value);
    return size;
}

CURL *transfer_new(const char *url, const struct transfer_route *route, double timeout, char *detail)
{
    CURL *handle = curl_easy_init();

    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "itz-deployer/" DEPLOYER_VERSION);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); /* never wait for a stuck name lookup */
    /* With HTTP/2, one dead connection would take every request with it. */
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)ceil(timeout * 1000));
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)ceil(fmin(timeout, CONNECT_TIMEOUT) * 1000));
    curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, 16L * 1024); /* the least; a watch holds one while it lasts */
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, 15L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, 5L);
    curl_easy_setopt(handle, CURLOPT_PROXY, route->proxy ? route->proxy : proxy_for(url));
    curl_easy_setopt(handle, CURLOPT_NOPROXY, "");
    if (!route->proxy) {
        curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, choose_next_proxy);
        curl_easy_setopt(handle, CURLOPT_HEADERDATA, handle);
    }
    curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, route->insecure ? 0L : 1L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, route->insecure ? 0L : 2L);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, release_idle_buffers);
    set_roots(handle, route);
    set_pem(handle, CURLOPT_SSLCERT_BLOB, route->certificate);
    set_pem(handle, CURLOPT_SSLKEY_BLOB, route->key);
    return handle;
}

static void host_of(char name[HOST_SIZE], CURL *handle)
{
    CURLU *parts = curl_url();
    char *url = NULL, *host = NULL;

    curl_easy_getinfo(handle, CURLINFO_EFFECTIVE_URL, &url);
    curl_url_set(parts, CURLUPART_URL, url, 0);
    curl_url_get(parts, CURLUPART_HOST, &host, 0);
    snprintf(name, HOST_SIZE, "%s", host ? host : "the server");
    curl_free(host);
    curl_url_cleanup(parts);
}

bool transfer_fail_late(struct failure *failure, CURL *handle, double seconds)
{
    char host[HOST_SIZE];

    host_of(host, handle);
    return fail_retryable(failure, "Timeout", "%s did not answer within %g s", host, seconds);
}

bool transfer_fail(struct failure *failure, CURL *handle, CURLcode code, const char *detail, double timeout)
{
    const char *cause = *detail ? detail : curl_easy_strerror(code);
    char host[HOST_SIZE];
    long sent = 0;

    host_of(host, handle);
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        curl_easy_getinfo(handle, CURLINFO_REQUEST_SIZE, &sent);
        return transfer_fail_late(failure, handle, sent ? timeout : fmin(timeout, CONNECT_TIMEOUT));
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
        return fail(failure, "Certificate", "no trusted connection to %s: %s", host, cause);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_TOO_MANY_REDIRECTS:
        return fail(failure, "Invalid", "the URL cannot be used: %s", curl_easy_strerror(code));
    default:
        return fail_retryable(failure, "Unavailable", "cannot reach %s: %s", host, cause);
    }
}

const char *transfer_status_kind(long status)
{
    switch (status) {
    case 401:
        return "Unauthorized";
    case 403:
        return "Forbidden";
    case 404:
        return "NotFound";
    case 408:
        return "Timeout";
    case 409:
        return "Conflict";
    case 410:
        return "Gone";
    case 413:
        return "TooLarge";
    case 429:
        return "TooManyRequests";
    default:
        return status >= 500 ? "Unavailable" : status >= 400 ? "Invalid" : "Redirected";
    }
}

bool transfer_fail_status(struct failure *failure, CURL *handle)
{
    curl_off_t after = 0;
    long status = 0;
    char host[HOST_SIZE];

    host_of(host, handle);
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &after);
    fail(failure, transfer_status_kind(status), "%s answered HTTP %ld", host, status);
    failure->status = (int)status;
    failure->retryable = status == 408 || status == 429 || (status >= 500 && status != 501);
    failure->after = after > 0 ? (double)after : 0;
    return false;
}
