#include "deployer/http.h"

#include <event2/event.h>
#include <string.h>
#include <strings.h>

#include "deployer/loop.h"
#include "deployer/text.h"

#define IDLE_CONNECTIONS 64L
#define HEADER_LIMIT (256 * KIB)
#define MOST_UNTOLD (128 * KIB) /* libcurl reads on for as long as there is more, so a quick server is paused */
#define TOKEN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

struct http_call {
    CURL *handle;
    struct curl_slist *headers, *connect_to;
    char detail[CURL_ERROR_SIZE];
    size_t header_size;
    size_t untold; /* bytes of a stream since `progress` was called */
    struct http_reply reply;
    struct timer *notice; /* libcurl must not be re-entered from its callbacks */
    bool sent, finished;
    void (*progress)(void *), (*done)(void *);
    void *argument;
    double timeout;
};

static CURLM *multi;
static struct timer *multi_timer;

static int status_of(struct http_call *call)
{
    long status = 0;

    curl_easy_getinfo(call->handle, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static void finish(struct http_call *call, CURLcode code)
{
    struct http_reply *reply = &call->reply;

    if (reply->body.overflowed)
        fail(&reply->failure, "TooLarge", "the reply is larger than %zu bytes", reply->body.limit);
    else if (call->header_size > HEADER_LIMIT)
        fail(&reply->failure, "TooLarge", "the reply's headers are larger than %zu bytes", HEADER_LIMIT);
#if CURL_AT_LEAST_VERSION(8, 6, 0) /* it has limits of its own, such as on the number of headers */
    else if (code == CURLE_TOO_LARGE && call->header_size)
        fail(&reply->failure, "TooLarge", "the reply's headers are larger than libcurl takes");
#endif
    else if (code == CURLE_ABORTED_BY_CALLBACK)
        transfer_fail(&reply->failure, call->handle, code, "the connection was lost before the reply", call->timeout);
    else if (code != CURLE_OK)
        transfer_fail(&reply->failure, call->handle, code, call->detail, call->timeout);
    else if ((reply->status = status_of(call)) / 100 != 2)
        transfer_fail_status(&reply->failure, call->handle);
    call->finished = true;
    timer_start(call->notice, 0);
}

static void drive(curl_socket_t socket, int actions)
{
    CURLMsg *message;
    int count;

    curl_multi_socket_action(multi, socket, actions, &count);
    while ((message = curl_multi_info_read(multi, &count))) {
        char *call;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        finish((struct http_call *)call, message->data.result);
    }
}

static void on_ready(evutil_socket_t socket, short what, void *unused)
{
    (void)unused;
    drive(socket, (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(void *unused)
{
    (void)unused;
    drive(CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *handle, curl_socket_t socket, int wanted, void *unused, void *event)
{
    (void)handle, (void)unused;
    if (event)
        event_free(event);
    event = NULL;
    if (wanted != CURL_POLL_REMOVE) {
        int what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0) | EV_PERSIST;

        event = event_new(loop_base(), socket, (short)what, on_ready, NULL);
        event_add(event, NULL);
    }
    curl_multi_assign(multi, socket, event);
    return 0;
}

static int set_timeout(CURLM *handle, long milliseconds, void *unused)
{
    (void)handle, (void)unused;
    if (milliseconds < 0)
        timer_stop(multi_timer);
    else
        timer_start(multi_timer, (double)milliseconds / 1000);
    return 0;
}

void http_open(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    multi = curl_multi_init();
    multi_timer = timer_new(on_timeout, NULL);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timeout);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, IDLE_CONNECTIONS);
}

void http_close(void)
{
    curl_multi_cleanup(multi);
    timer_free(multi_timer);
    curl_global_cleanup();
}

static size_t on_body(char *bytes, size_t one, size_t size, void *argument)
{
    struct http_call *call = argument;

    (void)one;
    if (call->progress && status_of(call) / 100 == 2) {
        timer_start(call->notice, 0);
        if ((call->untold += size) > MOST_UNTOLD)
            return CURL_WRITEFUNC_PAUSE;
    }
    return buffer_add(&call->reply.body, bytes, size) ? size : 0;
}

static size_t on_header(char *bytes, size_t one, size_t size, void *argument)
{
    struct http_call *call = argument;

    (void)bytes, (void)one;
    return (call->header_size += size) <= HEADER_LIMIT ? size : 0;
}

static void notify(void *argument)
{
    struct http_call *call = argument;

    bool is_paused = call->untold > MOST_UNTOLD && !call->finished;

    call->untold = 0;
    if (is_paused)
        curl_easy_pause(call->handle, CURLPAUSE_CONT);
    (call->finished ? call->done : call->progress)(call->argument);
}

static bool is_token(const char *text)
{
    return *text && !text[strspn(text, TOKEN_CHARACTERS)];
}

static bool set_headers(struct http_call *call, const char *const *headers)
{
    call->headers = curl_slist_append(NULL, "Expect:");
    for (; headers && headers[0]; headers += 2) {
        if (!headers[1])
            continue;
        if (!is_token(headers[0]) || strpbrk(headers[1], "\r\n"))
            return fail(&call->reply.failure, "Invalid", "header %s has a line break or a bad name", headers[0]);
        char *line = mem_format("%s%s%s", headers[0], *headers[1] ? ": " : ";", headers[1]);
        call->headers = curl_slist_append(call->headers, line);
        free(line);
    }
    curl_easy_setopt(call->handle, CURLOPT_HTTPHEADER, call->headers);
    return true;
}

/* libcurl sends any request again when a reused connection dies, but a write may have happened already. */
static int send_only_once(void *argument, char *address, char *local_address, int port, int local_port)
{
    struct http_call *call = argument;

    (void)address, (void)local_address, (void)port, (void)local_port;
    if (call->sent)
        return CURL_PREREQFUNC_ABORT;
    call->sent = true;
    return CURL_PREREQFUNC_OK;
}

static bool check_url(struct http_call *call, const char *url)
{
    /* With no scheme, libcurl would guess, and send credentials in the clear. */
    return strncasecmp(url, "https://", 8) == 0 || strncasecmp(url, "http://", 7) == 0 ||
           fail(&call->reply.failure, "Invalid", "a URL must start with https:// or http://");
}

static bool set_method(struct http_call *call, const struct http_request *request)
{
    if (!is_token(request->method))
        return fail(&call->reply.failure, "Invalid", "that is not an HTTP method");
    if (request->body) {
        curl_easy_setopt(call->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        curl_easy_setopt(call->handle, CURLOPT_COPYPOSTFIELDS, request->body);
    } else if (text_equal(request->method, "POST") || text_equal(request->method, "PUT") ||
               text_equal(request->method, "PATCH")) {
        curl_easy_setopt(call->handle, CURLOPT_POSTFIELDS, ""); /* some servers refuse these with no length */
    }
    if (text_equal(request->method, "HEAD")) {
        curl_easy_setopt(call->handle, CURLOPT_NOBODY, 1L);
    } else if (!text_equal(request->method, "GET")) {
        curl_easy_setopt(call->handle, CURLOPT_PREREQFUNCTION, send_only_once);
        curl_easy_setopt(call->handle, CURLOPT_PREREQDATA, call);
    }
    curl_easy_setopt(call->handle, CURLOPT_CUSTOMREQUEST, request->method);
    return true;
}

struct http_call *http_start(const struct http_request *request)
{
    struct http_call *call = mem_zeroed(sizeof *call);

    call->timeout = request->timeout;
    call->handle = transfer_new(request->url, &request->route, request->timeout, call->detail);
    call->reply.body.limit = request->size_limit;
    call->notice = timer_new(notify, call);
    call->progress = request->progress;
    call->done = request->done;
    call->argument = request->argument;
    if (request->connect_to)
        call->connect_to = curl_slist_append(NULL, request->connect_to);
    curl_easy_setopt(call->handle, CURLOPT_CONNECT_TO, call->connect_to);
    curl_easy_setopt(call->handle, CURLOPT_PRIVATE, call);
    curl_easy_setopt(call->handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(call->handle, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(call->handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(call->handle, CURLOPT_HEADERDATA, call);
    if (check_url(call, request->url) && set_method(call, request) && set_headers(call, request->headers)) {
        curl_multi_add_handle(multi, call->handle);
    } else {
        call->finished = true;
        timer_start(call->notice, 0);
    }
    return call;
}

struct http_reply *http_reply(struct http_call *call)
{
    return &call->reply;
}

struct curl_header *http_next_header(struct http_call *call, struct curl_header *previous)
{
    return curl_easy_nextheader(call->handle, CURLH_HEADER, -1, previous);
}

void http_free(struct http_call *call)
{
    if (!call)
        return;
    curl_multi_remove_handle(multi, call->handle);
    curl_easy_cleanup(call->handle);
    curl_slist_free_all(call->headers);
    curl_slist_free_all(call->connect_to);
    buffer_clear(&call->reply.body);
    timer_free(call->notice);
    free(call);
}
