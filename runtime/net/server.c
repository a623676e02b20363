/* One request for each connection. libevent's HTTP server is not used: it limits neither connections nor their age. */
#include "deployer/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <strings.h>

#include "deployer/buffer.h"
#include "deployer/list.h"
#include "deployer/loop.h"
#include "deployer/text.h"

#define REQUEST_DEADLINE 5.0 /* each for the whole, however steadily it comes or goes */
#define REPLY_DEADLINE 10.0
#define LARGEST_HEAD (32 * KIB)
#define MOST_IGNORED MIB
#define MOST_CONNECTIONS 128
#define ACCEPT_PAUSE 0.1
#define CERTIFICATE_SECONDS (10L * 365 * 86400)

struct server {
    struct server_options options;
    struct evconnlistener *listener;
    struct timer *pause;
    struct list requests; /* oldest first */
    unsigned request_count;
    SSL_CTX *tls;
    char port[NI_MAXSERV];
};

struct server_request {
    struct link link;
    struct server *server;
    struct bufferevent *stream;
    struct timer *deadline;
    enum { READING, HANDLING, REPLYING } stage;
    char *first_line, *bearer;
    size_t received;
    bool has_body, head_only;
};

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

static void close_request(void *argument)
{
    struct server_request *request = argument;

    request->server->request_count--;
    list_remove(&request->link);
    bufferevent_free(request->stream);
    timer_free(request->deadline);
    free(request->first_line);
    free(request->bearer);
    free(request);
    ERR_clear_error();
}

static const char *reason_for(int status)
{
    return status == 200 ? "OK" : status >= 500 ? "Unavailable" : "Refused";
}

void server_reply(struct server_request *request, int status, const char *text)
{
    evbuffer_add_printf(bufferevent_get_output(request->stream),
                        "HTTP/1.1 %d %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                        "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
                        status, reason_for(status), strlen(text), request->head_only ? "" : text);
    request->stage = REPLYING;
    timer_start(request->deadline, REPLY_DEADLINE);
    bufferevent_enable(request->stream, EV_READ | EV_WRITE);
}

static void handle(struct server_request *request)
{
    const struct server_options *options = &request->server->options;
    char *version = request->first_line, *method = strsep(&version, " "), *target = strsep(&version, " ");

    request->head_only = text_equal(method, "HEAD");
    if (!version || !text_starts_with(version, "HTTP/1.")) {
        server_reply(request, 400, "not an HTTP request\n");
    } else if (!request->head_only && !text_equal(method, "GET")) {
        server_reply(request, 405, "only GET and HEAD are served\n");
    } else if (request->has_body) {
        server_reply(request, 413, "a request must have no body\n");
    } else {
        const char *authority = *target == '/' ? NULL : strstr(target, "://");

        target[strcspn(target, "?")] = '\0';
        request->stage = HANDLING; /* nothing frees the request until the handler has replied */
        timer_stop(request->deadline);
        bufferevent_disable(request->stream, EV_READ);
        options->handle(options->argument, request, authority ? strchrnul(authority + 3, '/') : target,
                        request->bearer);
    }
}

static void read_header(struct server_request *request, char *line)
{
    const char *name = strsep(&line, ":"), *value = line ? line + strspn(line, " \t") : "";

    if (strcasecmp(name, "Authorization") == 0 && strncasecmp(value, "Bearer ", 7) == 0)
        mem_replace(&request->bearer, value + 7);
    request->has_body |= strcasecmp(name, "Transfer-Encoding") == 0 ||
                         (strcasecmp(name, "Content-Length") == 0 && !text_equal(value, "0"));
}

static void read_head(struct server_request *request, struct evbuffer *input)
{
    while (request->stage == READING) {
        size_t before = evbuffer_get_length(input);
        char *line = evbuffer_readln(input, NULL, EVBUFFER_EOL_CRLF);

        request->received += before - evbuffer_get_length(input);
        if (request->received + (line ? 0 : before) > LARGEST_HEAD)
            server_reply(request, 431, "the request's headers are too large\n");
        else if (!line)
            return;
        else if (!request->first_line)
            request->first_line = mem_string(line);
        else if (*line)
            read_header(request, line);
        else
            handle(request);
        free(line);
    }
}

static void on_input(struct bufferevent *stream, void *argument)
{
    struct server_request *request = argument;
    struct evbuffer *input = bufferevent_get_input(stream);

    read_head(request, input);
    if (request->stage != REPLYING)
        return;
    /* Closing with input unread would reset the connection, and the client might lose the reply. */
    request->received += evbuffer_get_length(input);
    evbuffer_drain(input, evbuffer_get_length(input));
    if (request->received > MOST_IGNORED)
        close_request(request);
}

static void on_written(struct bufferevent *stream, void *argument)
{
    SSL *tls = bufferevent_openssl_get_ssl(stream);

    if (((struct server_request *)argument)->stage != REPLYING)
        return;
    if (tls)
        SSL_shutdown(tls);
    ERR_clear_error();
    shutdown(bufferevent_getfd(stream), SHUT_WR);
    bufferevent_enable(stream, EV_READ);
}

static void on_event(struct bufferevent *stream, short what, void *argument)
{
    struct server_request *request = argument;
    bool awaits_reply = what & BEV_EVENT_EOF && evbuffer_get_length(bufferevent_get_output(stream));

    if (!(what & BEV_EVENT_CONNECTED) && request->stage != HANDLING && !awaits_reply)
        close_request(request);
}

/* The oldest goes, so that idle connections cannot keep a probe out. */
static void make_room(struct server *server)
{
    LIST_EACH (link, &server->requests) {
        struct server_request *request = link->owner;

        if (server->request_count < MOST_CONNECTIONS)
            break;
        if (request->stage != HANDLING)
            close_request(request);
    }
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t socket, struct sockaddr *peer, int size,
                      void *argument)
{
    struct server *server = argument;
    struct server_request *request = mem_zeroed(sizeof *request);

    (void)listener, (void)peer, (void)size;
    make_room(server);
    if (server->tls && server->options.certificate_file)
        load_certificate(server);
    request->server = server;
    request->stream = server->tls ? bufferevent_openssl_socket_new(loop_base(), socket, SSL_new(server->tls),
                                                                   BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
                                  : bufferevent_socket_new(loop_base(), socket, BEV_OPT_CLOSE_ON_FREE);
    request->deadline = timer_new(close_request, request);
    timer_start(request->deadline, REQUEST_DEADLINE);
    list_append(&server->requests, &request->link, request);
    server->request_count++;
    bufferevent_setcb(request->stream, on_input, on_written, on_event, request);
    bufferevent_enable(request->stream, EV_READ);
}

/* With no descriptor left, the same connection would be offered again without end. */
static void on_accept_error(struct evconnlistener *listener, void *server)
{
    evconnlistener_disable(listener);
    timer_start(((struct server *)server)->pause, ACCEPT_PAUSE);
}

static void accept_again(void *server)
{
    evconnlistener_enable(((struct server *)server)->listener);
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

    *server = (struct server){.options = *options, .pause = timer_new(accept_again, server)};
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
    evconnlistener_set_cb(server->listener, on_accept, server);
    evconnlistener_set_error_cb(server->listener, on_accept_error);
    return server;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    LIST_EACH (link, &server->requests)
        close_request(link->owner);
    if (server->listener)
        evconnlistener_free(server->listener);
    timer_free(server->pause);
    SSL_CTX_free(server->tls);
    free(server);
}
