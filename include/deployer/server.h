/* A small HTTP server for probes and metrics, with limits on connections and requests. Loop thread only. */
#pragma once

#include "deployer/failure.h"

struct server;
struct evhttp_request;

struct server_options {
    const char *address; /* host:port, :port or [address]:port */
    bool tls;
    const char *certificate_file, *key_file; /* read again for each connection; if NULL, it signs its own */
    /* Called for GET and HEAD. It answers with server_reply, at once or later. bearer may be NULL. */
    void (*handle)(void *argument, struct evhttp_request *request, const char *path, const char *bearer);
    void *argument;
};

/* The strings of the options must outlive the server. NULL on failure. */
struct server *server_new(const struct server_options *options, struct failure *failure);
/* When every request has had its reply. */
void server_free(struct server *server);
/* The one that was chosen, where the address has port 0. */
const char *server_port(const struct server *server);
void server_reply(struct evhttp_request *request, int status, const char *text);
