#include "deployer/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <strings.h>

#include "deployer/list.h"
#include "deployer/loop.h"

#define REQUEST_DEADLINE 5.0 /* each for the whole, however steadily it comes or goes */
#define REPLY_DEADLINE 10.0
#define LARGEST_HEADERS (32 * KIB)
#define MOST_CONNECTIONS 128
#define ACCEPT_PAUSE 0.1
#define CERTIFICATE_SECONDS (10L * 365 * 86400)

struct server {
    struct link link;
    struct server_options options;
    struct evhttp *http;
    struct evconnlistener *listener;
    struct timer *pause;
    struct list connections; /* oldest first */
    unsigned connection_count;
    SSL_CTX *tls;
    char port[NI_MAXSERV];
};

/* libevent limits neither the number of connections nor their age, so each is followed here. */
struct connection {
    struct link link;
    struct server *server;
    struct bufferevent *stream;     /* a reference, until libevent has made `http` of it */
    struct evhttp_connection *http; /* then this */
    struct timer *timer;
    bool is_handled; /* the handler holds its request, so it may not be closed */
};

static struct list servers;

static bool sign_own_certificate(SSL_CTX *tls)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);

    ASN1_INTEGER_set(X509_get_serialNumber(certificate), (long)clock_unix());
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), CERTIFICATE_SECONDS);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"localhost", -1, -1, 0);
    bool usable = X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
                  X509_sign(certificate, key, EVP_sha256()) && SSL_CTX_use_certificate(tls, certificate) &&
                  SSL_CTX_use_PrivateKey(tls, key);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return usable;
}

/* Keeps the old certificate if the files are unusable, as they are in the middle of a rotation. */
static bool load_certificate(struct server *server)
{
    const struct server_options *options = &server->options;
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    bool usable = options->certificate_file
                      ? SSL_CTX_use_certificate_chain_file(tls, options->certificate_file) &&
                            SSL_CTX_use_PrivateKey_file(tls, options->key_file, SSL_FILETYPE_PEM) &&
                            SSL_CTX_check_private_key(tls)
                      : sign_own_certificate(tls);

    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_free(usable ? server->tls : tls);
    if (usable)
        server->tls = tls;
    ERR_clear_error(); /* libcurl shares this thread's queue of errors */
    return usable;
}

static void forget(struct evhttp_connection *http, void *argument)
{
    struct connection *connection = argument;

    (void)http;
    connection->server->connection_count--;
    list_remove(&connection->link);
    if (connection->stream)
        bufferevent_decref(connection->stream);
    timer_free(connection->timer);
    free(connection);
}

/* libevent 2.1 tells of a connection only as the argument of its stream's callbacks. False if it has ended already. */
static bool follow(struct connection *connection)
{
    void *http = NULL;

    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &http);
    if (!http) {
        forget(NULL, connection);
        return false;
    }
    bufferevent_decref(connection->stream);
    connection->stream = NULL;
    connection->http = http;
    evhttp_connection_set_closecb(http, forget, connection);
    timer_start(connection->timer, REQUEST_DEADLINE);
    return true;
}

static void cut(struct connection *connection)
{
    if (!connection->http && !follow(connection))
        return;
    struct evhttp_connection *http = connection->http;
    evhttp_connection_set_closecb(http, NULL, NULL);
    forget(http, connection);
    evhttp_connection_free(http);
    ERR_clear_error();
}

static void on_timer(void *argument)
{
    struct connection *connection = argument;

    if (connection->http)
        cut(connection);
    else
        follow(connection);
}

/* The oldest goes, so that idle connections cannot keep a probe out. */
static void make_room(struct server *server)
{
    LIST_EACH (link, &server->connections) {
        struct connection *connection = link->owner;

        if (server->connection_count < MOST_CONNECTIONS)
            break;
        if (!connection->is_handled)
            cut(connection);
    }
}

static struct bufferevent *on_accept(struct event_base *base, void *argument)
{
    struct server *server = argument;
    struct connection *connection = mem_zeroed(sizeof *connection);

    make_room(server);
    if (server->tls && server->options.certificate_file)
        load_certificate(server);
    connection->server = server;
    connection->stream = server->tls ? bufferevent_openssl_socket_new(base, -1, SSL_new(server->tls),
                                                                      BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
                                     : bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_incref(connection->stream);
    bufferevent_setwatermark(connection->stream, EV_READ, 0, 2 * LARGEST_HEADERS);
    connection->timer = timer_new(on_timer, connection);
    timer_start(connection->timer, 0);
    list_append(&server->connections, &connection->link, connection);
    server->connection_count++;
    return connection->stream;
}

/* With no descriptor left, the same connection would be offered again without end. */
static void on_accept_error(struct evconnlistener *listener, void *http)
{
    evconnlistener_disable(listener);
    LIST_EACH (link, &servers) {
        const struct server *server = link->owner;

        if (server->http == http)
            timer_start(server->pause, ACCEPT_PAUSE);
    }
}

static void accept_again(void *server)
{
    evconnlistener_enable(((struct server *)server)->listener);
}

/* NULL once the client has gone. */
static struct connection *connection_of(struct evhttp_request *request)
{
    struct evhttp_connection *http = evhttp_request_get_connection(request);

    LIST_EACH (member, &servers) {
        LIST_EACH (link, &((struct server *)member->owner)->connections) {
            struct connection *connection = link->owner;

            if ((connection->http || follow(connection)) && connection->http == http)
                return connection;
        }
    }
    return NULL;
}

static void on_request(struct evhttp_request *request, void *argument)
{
    const struct server *server = argument;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const char *authorization = evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
    const char *bearer = authorization && strncasecmp(authorization, "Bearer ", 7) == 0 ? authorization + 7 : NULL;
    struct connection *connection = connection_of(request);

    connection->is_handled = true;
    timer_stop(connection->timer);
    server->options.handle(server->options.argument, request, path ? path : "", bearer);
}

void server_reply(struct evhttp_request *request, int status, const char *text)
{
    struct connection *connection = connection_of(request);

    if (connection) {
        connection->is_handled = false;
        timer_start(connection->timer, REPLY_DEADLINE);
    }
    evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
    evhttp_send_reply(request, status, NULL, NULL);
}

static struct evconnlistener *listen_at(const char *host, const char *port)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;

    if (getaddrinfo(host, port, &hints, &found) != 0)
        return NULL;
    struct evconnlistener *listener = evconnlistener_new_bind(
        loop_base(), NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, -1, found->ai_addr,
        (int)found->ai_addrlen);
    freeaddrinfo(found);
    return listener;
}

static struct evconnlistener *listen_on(const char *address, struct failure *failure)
{
    const char *colon = strrchr(address, ':');

    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")] || strtol(colon + 1, NULL, 10) > 65535) {
        fail(failure, "Invalid", "\"%s\" is not an address such as :8081 or 127.0.0.1:8081", address);
        return NULL;
    }
    size_t brackets = *address == '[' && colon > address + 1;
    char *host = mem_copy(address + brackets, (size_t)(colon - address) - 2 * brackets);
    struct evconnlistener *listener = listen_at(*host ? host : "::", colon + 1);
    if (!listener && !*host) /* a machine without IPv6 */
        listener = listen_at("0.0.0.0", colon + 1);
    if (!listener)
        fail(failure, "Unavailable", "cannot listen on %s: %m", address);
    free(host);
    return listener;
}

static void note_port(struct server *server)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;

    if (getsockname(evconnlistener_get_fd(server->listener), (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, NULL, 0, server->port, sizeof server->port, NI_NUMERICSERV);
}

const char *server_port(const struct server *server)
{
    return server->port;
}

struct server *server_new(const struct server_options *options, struct failure *failure)
{
    struct server *server = mem_zeroed(sizeof *server);

    *server =
        (struct server){.options = *options, .http = evhttp_new(loop_base()), .pause = timer_new(accept_again, server)};
    list_append(&servers, &server->link, server);
    if (options->tls && !load_certificate(server))
        fail(failure, "Invalid", "cannot use the certificate %s",
             options->certificate_file ? options->certificate_file : "");
    else
        server->listener = listen_on(options->address, failure);
    if (!server->listener) {
        server_free(server);
        return NULL;
    }
    note_port(server);
    evhttp_bind_listener(server->http, server->listener);
    evconnlistener_set_error_cb(server->listener, on_accept_error);
    evhttp_set_max_headers_size(server->http, LARGEST_HEADERS);
    evhttp_set_max_body_size(server->http, 0);
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_gencb(server->http, on_request, server);
    evhttp_set_bevcb(server->http, on_accept, server);
    return server;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    LIST_EACH (link, &server->connections)
        cut(link->owner);
    list_remove(&server->link);
    evhttp_free(server->http);
    timer_free(server->pause);
    SSL_CTX_free(server->tls);
    free(server);
}
