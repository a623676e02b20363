/* The HTTP client: pooled connections on the event loop. Callbacks come from the loop, never from inside a call. */
#pragma once

#include "deployer/buffer.h"
#include "deployer/transfer.h"

/* Everything is copied by http_start. */
struct http_request {
    const char *method, *url;
    const char *const *headers; /* a name and a value in turn, ended by a NULL name; a NULL value is left out */
    const char *body;
    size_t body_size;
    struct transfer_route route;
    const char *connect_to; /* in CURLOPT_CONNECT_TO's form, or NULL */
    double timeout;
    size_t size_limit; /* of the body that is held at one time */
    /* If set, it is called as the body of a 2xx reply arrives, and drops what it has used. */
    void (*progress)(void *argument);
    void (*done)(void *argument);
    void *argument;
};

struct http_reply {
    struct failure failure; /* also for a status other than 2xx */
    int status;             /* 0 if no whole reply came */
    struct buffer body;
};

struct http_call;

void http_open(void);
void http_close(void);

struct http_call *http_start(const struct http_request *request);
struct http_reply *http_reply(struct http_call *call);
/* The reply's next header, starting from NULL. Valid until the next call. */
struct curl_header *http_next_header(struct http_call *call, struct curl_header *previous);
/* Cancels the call if it is still going. It may be called from the callbacks, and with NULL. */
void http_free(struct http_call *call);
