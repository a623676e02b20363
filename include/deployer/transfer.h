/* What every libcurl transfer shares, on the loop or on a worker: safe options, and the meaning of its end. */
#pragma once

#include <curl/curl.h>

#include "deployer/failure.h"

/* How to reach and trust a server. NULL and false mean the defaults. The strings are borrowed. */
struct transfer_route {
    const char *ca;                /* PEM roots, added to the system's */
    bool only_ca;                  /* ... or used in their place */
    bool insecure;                 /* trust any server */
    const char *certificate, *key; /* PEM, of the client */
    const char *proxy;             /* by default the proxy variables apply; "" is no proxy */
};

/* A handle that speaks HTTP/1.1 only, follows no redirect and gives up after `timeout` seconds.
 * `detail` has room for CURL_ERROR_SIZE bytes. */
CURL *transfer_new(const char *url, const struct transfer_route *route, double timeout, char *detail);
/* Describes a libcurl error. The message names the host but no other part of the URL, which can be secret. */
bool transfer_fail(struct failure *failure, CURL *handle, CURLcode code, const char *detail, double timeout);
/* The same for a time limit that the caller keeps. */
bool transfer_fail_late(struct failure *failure, CURL *handle, double seconds);
/* The kind of failure that a status other than 2xx stands for. */
const char *transfer_status_kind(long status);
/* Describes a reply by its status and Retry-After. */
bool transfer_fail_status(struct failure *failure, CURL *handle);
