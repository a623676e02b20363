#include "deployer/proxy.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <string.h>
#include <strings.h>

#include "deployer/text.h"

#define IPV4_BITS 32
#define IPV6_BITS 128

const char *proxy_variable(const char *upper_case, const char *lower_case)
{
    const char *upper = getenv(upper_case), *lower = getenv(lower_case);

    return upper && *upper ? upper : lower && *lower ? lower : NULL;
}

/* An IPv4 address is mapped into IPv6, so that one comparison serves both. */
static bool parse_address(struct in6_addr *address, const char *text)
{
    *address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    return inet_pton(AF_INET, text, &address->s6_addr[12]) == 1 || inet_pton(AF_INET6, text, address) == 1;
}

static bool is_in_network(const struct in6_addr *address, const char *base, const char *length)
{
    struct in6_addr network;
    char *end;
    long most = strchr(base, ':') ? IPV6_BITS : IPV4_BITS, bits = strtol(length, &end, 10);

    if (!isdigit((unsigned char)*length) || *end || bits > most || !parse_address(&network, base) ||
        IN6_IS_ADDR_V4MAPPED(address) != IN6_IS_ADDR_V4MAPPED(&network))
        return false;
    for (long bit = 0; bit < bits + IPV6_BITS - most; bit++)
        if ((address->s6_addr[bit / 8] ^ network.s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

static char *without_brackets(char *host)
{
    size_t size = strlen(host);

    if (*host != '[' || host[size - 1] != ']')
        return host;
    host[size - 1] = '\0';
    return host + 1;
}

/* "a.b" is that name and all under it. ".a.b" and "*.a.b" are only those under it. */
static bool is_in_domain(const char *host, const char *domain)
{
    domain += text_starts_with(domain, "*.");
    size_t size = strlen(domain), host_size = strlen(host);
    if (!size || size > host_size || strcasecmp(host + host_size - size, domain) != 0)
        return false;
    return *domain == '.' || size == host_size || host[host_size - size - 1] == '.';
}

/* An entry is `*`, a network, or an address or domain with an optional port. `address` is NULL for a name. */
static bool matches(char *entry, const char *host, const struct in6_addr *address, const char *port)
{
    char *slash = strchr(entry, '/'), *colon = strrchr(entry, ':');
    struct in6_addr listed;

    if (slash) {
        *slash = '\0';
        return address && is_in_network(address, entry, slash + 1);
    }
    if (text_equal(entry, "*"))
        return true;
    if (colon && (colon == strchr(entry, ':') || colon[-1] == ']')) {
        if (colon[1] && !text_equal(colon + 1, port))
            return false;
        *colon = '\0';
    }
    if (!address)
        return is_in_domain(host, entry);
    return parse_address(&listed, without_brackets(entry)) && IN6_ARE_ADDR_EQUAL(&listed, address);
}

static bool is_exempt(const char *host, const char *port)
{
    struct in6_addr address;
    bool is_address = parse_address(&address, host);
    bool exempt = is_address ? IN6_IS_ADDR_LOOPBACK(&address) || is_in_network(&address, "127.0.0.0", "8")
                             : text_equal(host, "localhost");
    char *entries = mem_string(proxy_variable("NO_PROXY", "no_proxy")), *rest = entries;

    for (char *entry; rest && !exempt && (entry = strtok_r(rest, ", \t\r\n", &rest));)
        exempt = matches(entry, host, is_address ? &address : NULL, port);
    free(entries);
    return exempt;
}

const char *proxy_for(const char *url)
{
    const char *proxy = strncasecmp(url, "https:", strlen("https:")) == 0 ? proxy_variable("HTTPS_PROXY", "https_proxy")
                                                                          : proxy_variable("HTTP_PROXY", "http_proxy");
    char *host = NULL, *port = NULL;

    if (!proxy)
        return "";
    CURLU *parts = curl_url();
    if (curl_url_set(parts, CURLUPART_URL, url, CURLU_GUESS_SCHEME) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
        is_exempt(without_brackets(host), port))
        proxy = "";
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return proxy;
}
