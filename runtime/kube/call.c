/* One call: look the kind up, get credentials, send, and send again where that is safe. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "client.h"
#include "deployer/http.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/metrics.h"
#include "deployer/proxy.h"
#include "deployer/text.h"

#define DEFAULT_TIMEOUT 30.0
#define LARGEST_REPLY (16 * MIB) /* for a list or a watch, this limits what is buffered at one time */
#define MOST_RETRIES 3
#define LONGEST_RETRY_WAIT 1.0 /* a longer wait is left to the caller, which can free its memory meanwhile */

struct kube_call {
    struct kube *kube;
    struct kube_request request; /* its strings are ours */
    char *path;
    double asked_at;
    unsigned retries;
    struct waiter waiter;
    struct timer *delay;
    struct http_call *http;
    struct kube_reply reply;
};

static const struct metric REQUESTS = {.name = "rest_client_requests_total",
                                       .help = "Requests to the API server, by status code, method and host."};

#define REQUEST_STRINGS(request)                                                                                       \
    {                                                                                                                  \
        &(request).method, &(request).path, &(request).query, &(request).body, &(request).content_type,                \
            &(request).as_user, &(request).target.api_version, &(request).target.kind, &(request).target.namespace,    \
            &(request).target.name, &(request).target.subresource                                                      \
    }

void kube_query_add(struct buffer *query, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_add_format(query, "%s%s=", query->size ? "&" : "", name);
    text_add_url_escaped(query, value, strlen(value));
}

static const char *cause_of(json_object *status)
{
    json_object *causes = json_at(status, "details.causes");

    return json_length(causes) ? json_string_at(json_object_array_get_idx(causes, 0), "reason") : NULL;
}

bool kube_fail_status(struct failure *failure, json_object *status)
{
    const char *reason = json_string_at(status, "reason"), *message = json_string_at(status, "message");
    int code = json_object_get_int(json_at(status, "code"));
    /* Server-side apply answers 500 to an object that does not fit its schema. */
    bool misfit = code == 500 && message && text_starts_with(message, "failed to create typed patch object");

    if (misfit)
        reason = "Invalid";
    else if (text_equal(cause_of(status), "ResourceVersionTooLarge") || code == 410)
        reason = "Expired";
    else if (text_equal(cause_of(status), "NamespaceTerminating"))
        reason = "NamespaceTerminating";
    else if (!reason || !*reason) /* an admission webhook need not give one */
        reason = code >= 400 ? transfer_status_kind(code) : "Unavailable";
    fail(failure, reason, "%s", message ? message : "the API server gave no reason");
    failure->status = code;
    failure->retryable = code == 401 || code == 429 || (code >= 500 && !misfit) ||
                         (failure_is(failure, "Conflict") && !text_equal(cause_of(status), "FieldManagerConflict"));
    return false;
}

static void finish(struct kube_call *call)
{
    call->request.done(call->request.argument);
}

static bool is_write(const struct kube_call *call)
{
    return !text_equal(call->request.method, "GET");
}

static void collect_warnings(struct kube_call *call)
{
    for (struct curl_header *header = NULL; (header = http_next_header(call->http, header));) {
        const char *quoted = strcasecmp(header->name, "Warning") == 0 ? strchr(header->value, '"') : NULL;
        struct failure ignored;
        json_object *text;
        size_t used;

        if (!quoted || !json_parse_first(&text, &used, quoted, strlen(quoted), &ignored))
            continue;
        LOG(LOG_WARN, "the API server warns", "path", call->path, "warning", json_object_get_string(text));
        if (!call->reply.warnings)
            call->reply.warnings = json_object_new_array();
        json_object_array_add(call->reply.warnings, text);
    }
}

static void explain_refusal(struct kube_call *call, const struct http_reply *http)
{
    struct failure *failure = &call->reply.failure, ignored;
    const struct kube_target *target = &call->request.target;
    json_object *status = NULL;

    *failure = http->failure;
    /* As a tree, a body of many small maps would take thirty times its size. */
    if (json_fits(buffer_text(&http->body), http->body.size, JSON_MOST_VALUES, &ignored) &&
        json_parse(&status, buffer_text(&http->body), http->body.size, &ignored) &&
        text_equal(json_string_at(status, "kind"), "Status")) {
        kube_fail_status(failure, status);
        failure->after = http->failure.after;
    }
    /* The Status of a missing object names it. */
    if (http->status == 404 && target->kind && !json_at(status, "details.name") && !json_at(status, "details.kind")) {
        discovery_forget(call->kube, target->api_version);
        fail_no_such_kind(failure, target->api_version, target->kind);
    }
    json_object_put(status);
}

static bool deserves_retry(struct kube_call *call, const struct http_reply *http)
{
    if (call->retries >= MOST_RETRIES || !failed(&http->failure))
        return false;
    if (http->status == 401)
        return credentials_expire(call->kube) && call->retries == 0;
    if (http->status)
        return http->failure.retryable && http->failure.after > 0 && http->failure.after <= LONGEST_RETRY_WAIT;
    /* A write whose reply was lost may have happened. */
    return !is_write(call) && !call->request.progress && failure_is(&http->failure, "Unavailable") &&
           call->retries == 0;
}

static void count(const struct kube_call *call, int status)
{
    char code[16];

    snprintf(code, sizeof code, status ? "%d" : "<error>", status);
    METRIC(&REQUESTS, 1, "code", code, "host", strstr(call->kube->config.server, "://") + 3, "method",
           call->request.method);
}

static bool read_object(struct kube_call *call, struct buffer *body)
{
    struct kube_reply *reply = &call->reply;
    const char *omit = call->request.whole ? NULL : KUBE_UNREAD;
    bool read = call->request.packed
                    ? packed_from_json(&reply->packed, buffer_text(body), body->size, omit, &reply->failure)
                    : json_parse(&reply->object, buffer_text(body), body->size, &reply->failure);

    buffer_clear(body);
    if (read && call->request.packed && is_write(call) && !strstr(call->path, "dryRun="))
        watches_note_write(call->kube, packed_in(&reply->packed, 0));
    return read;
}

static void on_reply(void *argument)
{
    struct kube_call *call = argument;
    struct http_reply *http = http_reply(call->http);
    struct kube_reply *reply = &call->reply;

    count(call, http->status);
    if (deserves_retry(call, http)) {
        call->retries++;
        timer_start(call->delay, http->failure.after);
        return;
    }
    collect_warnings(call);
    if (failed(&http->failure))
        explain_refusal(call, http);
    else if (!call->request.plain_text && !call->request.progress && !read_object(call, &http->body))
        fail_retryable(&reply->failure, "BadReply", "the API server's reply is not JSON");
    if (http->status / 100 > 2)
        buffer_clear(&http->body);
    finish(call);
}

static void on_progress(void *argument)
{
    struct kube_call *call = argument;

    call->request.progress(call->request.argument);
}

static void transmit(struct kube_call *call)
{
    const struct kube *kube = call->kube;
    const struct kube_request *request = &call->request;
    const struct credentials *credentials = &kube->credentials;
    char *url = mem_format("%s%s", kube->url, call->path);
    char *authorization = credentials->token ? mem_format("Bearer %s", credentials->token) : NULL;
    const char *content_type = request->content_type ? request->content_type : "application/json";
    const char *headers[] = {"Authorization",         authorization,    "Accept",
                             "application/json, */*", "Content-Type",   request->body ? content_type : NULL,
                             "Impersonate-User",      request->as_user, NULL};

    http_free(call->http);
    call->http = http_start(&(struct http_request){
        .method = request->method,
        .url = url,
        .headers = headers,
        .body = request->body,
        .body_size = request->body ? strlen(request->body) : 0,
        .route = {kube->config.ca, true, kube->config.insecure, credentials->certificate, credentials->key,
                  kube->config.proxy ? kube->config.proxy : proxy_for(kube->config.server)},
        .connect_to = kube->connect_to,
        .timeout = request->timeout > 0 ? request->timeout : DEFAULT_TIMEOUT,
        .size_limit = LARGEST_REPLY,
        .progress = request->progress ? on_progress : NULL,
        .done = on_reply,
        .argument = call,
    });
    call->reply.text = &http_reply(call->http)->body;
    free(authorization);
    free(url);
}

static void on_credentials(void *argument)
{
    struct kube_call *call = argument;

    call->reply.failure = call->kube->credentials.failure;
    if (is_write(call) && !call->request.unfenced && clock_steady() > call->kube->writes_until)
        fail_retryable(&call->reply.failure, "NotLeader", "this process does not hold the lease");
    if (failed(&call->reply.failure))
        finish(call);
    else
        transmit(call);
}

static bool add_segment(struct buffer *path, const char *segment, struct failure *failure)
{
    if (!*segment || text_equal(segment, ".") || text_equal(segment, "..") || strpbrk(segment, "/%"))
        return fail(failure, "Invalid", "\"%s\" cannot be a name", segment);
    buffer_add_string(path, "/");
    text_add_url_escaped(path, segment, strlen(segment));
    return true;
}

static bool add_target(struct buffer *path, struct kube_call *call)
{
    const struct kube_target *target = &call->request.target;
    const struct kube_resource *resource = &call->reply.resource;
    struct failure *failure = &call->reply.failure;

    if (resource->namespaced && !target->namespace && (target->name || is_write(call)))
        return fail(failure, "Invalid", "a %s needs a namespace", target->kind);
    buffer_add_format(path, "/%s/%s", strchr(target->api_version, '/') ? "apis" : "api", target->api_version);
    const char *namespace = resource->namespaced ? target->namespace : NULL;
    const char *segments[] = {namespace ? "namespaces" : NULL, namespace, resource->plural, target->name,
                              target->subresource};
    for (size_t i = 0; i < COUNT_OF(segments); i++)
        if (segments[i] && !add_segment(path, segments[i], failure))
            return false;
    return true;
}

static bool build_path(struct kube_call *call)
{
    const struct kube_request *request = &call->request;
    struct buffer path = {0};
    bool built = request->path ? buffer_add_string(&path, request->path) : add_target(&path, call);

    if (request->query)
        buffer_add_format(&path, "?%s", request->query);
    free(call->path);
    call->path = buffer_take(&path);
    return built;
}

static void advance(void *argument)
{
    struct kube_call *call = argument;
    const struct kube_target *target = &call->request.target;
    struct kube_reply *reply = &call->reply;
    struct list *discovering = call->request.path ? NULL
                                                  : discovery_find(call->kube, target->api_version, target->kind,
                                                                   call->asked_at, &reply->resource, &reply->failure);

    if (discovering)
        waiter_join(&call->waiter, discovering, advance, call);
    else if (failed(&reply->failure) || !call->request.method || !build_path(call))
        finish(call);
    else if (credentials_ready(call->kube))
        on_credentials(call);
    else
        waiter_join(&call->waiter, &call->kube->credentials.waiters, on_credentials, call);
}

struct kube_call *kube_start(struct kube *kube, const struct kube_request *request)
{
    struct kube_call *call = mem_zeroed(sizeof *call);

    call->kube = kube;
    call->request = *request;
    call->asked_at = clock_steady();
    const char **strings[] = REQUEST_STRINGS(call->request);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = mem_string(*strings[i]);
    call->delay = timer_new(advance, call);
    timer_start(call->delay, 0);
    return call;
}

struct kube_reply *kube_reply(struct kube_call *call)
{
    return &call->reply;
}

void kube_call_free(struct kube_call *call)
{
    if (!call)
        return;
    const char **strings[] = REQUEST_STRINGS(call->request);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        free((char *)*strings[i]);
    waiter_leave(&call->waiter);
    timer_free(call->delay);
    http_free(call->http);
    json_object_put(call->reply.object);
    buffer_clear(&call->reply.packed);
    json_object_put(call->reply.warnings);
    free(call->path);
    free(call);
}
