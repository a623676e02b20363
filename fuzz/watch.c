/* However a watch's stream is cut into pieces, subscribers hear the same and the cache ends up the same. */
#include "deployer/watch.h"

#include <string.h>

#include "deployer/http.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/text.h"
#include "support/harness.h"

#define DISCOVERY "{\"resources\":[{\"name\":\"things\",\"kind\":\"Thing\",\"namespaced\":true}]}"
#define LIST "{\"metadata\":{\"resourceVersion\":\"1\"},\"items\":[{\"metadata\":{\"name\":\"a\",\"uid\":\"u\"}}]}"

/* This stands in for the HTTP client. Discovery and the list are answered; the stream is left to `feed`. */
struct http_call {
    struct http_request request;
    struct http_reply reply;
    struct timer *answer;
};

static struct http_call *stream;

struct http_call *http_start(const struct http_request *request)
{
    struct http_call *call = mem_zeroed(sizeof *call);

    *call = (struct http_call){*request, {.status = 200}, timer_new(request->done, request->argument)};
    if (strstr(request->url, "watch=1"))
        return stream = call;
    buffer_add_string(&call->reply.body, strstr(request->url, "things") ? LIST : DISCOVERY);
    timer_start(call->answer, 0);
    return call;
}

struct http_reply *http_reply(struct http_call *call)
{
    return &call->reply;
}

struct curl_header *http_next_header(struct http_call *call, struct curl_header *previous)
{
    (void)call, (void)previous;
    return NULL;
}

void http_free(struct http_call *call)
{
    if (!call)
        return;
    if (call == stream)
        stream = NULL;
    timer_free(call->answer);
    buffer_clear(&call->reply.body);
    free(call);
}

static void on_change(void *story, const char *key, const struct packed *object, enum watch_change change)
{
    json_object *tree = packed_to_json(object);

    REQUIRE(packed_string_at(object, "metadata.name"));
    buffer_add_format(story, "%s %d %s\n", key, change, json_text(tree));
    json_object_put(tree);
}

static void on_state(void *story)
{
    buffer_add_string(story, "state\n");
}

static void feed(const uint8_t *bytes, size_t size, size_t piece)
{
    while (!stream)
        loop_turn();
    for (size_t at = 0; stream && at < size; at += piece) {
        buffer_add(&stream->reply.body, bytes + at, size - at < piece ? size - at : piece);
        stream->request.progress(stream->request.argument);
    }
    if (stream)
        stream->request.done(stream->request.argument);
}

static void tell_cache(struct buffer *story, const struct map *objects)
{
    struct map_entry **sorted = map_sorted(objects);

    for (size_t i = 0; i < objects->count; i++)
        on_change(story, sorted[i]->key, sorted[i]->value, WATCH_CAME);
    free(sorted);
}

static char *story_of(const uint8_t *bytes, size_t size, size_t piece)
{
    struct buffer story = {0};
    struct kube *kube = kube_new(&(struct kubeconfig){.server = mem_string("https://127.0.0.1:1")});
    struct subscription subscription = {.changed = on_change, .state_changed = on_state, .argument = &story};

    watch_subscribe(&subscription, kube, &(struct watch_spec){.api_version = "v1", .kind = "Thing"});
    feed(bytes, size, piece);
    tell_cache(&story, watch_objects(subscription.watch));
    watch_unsubscribe(&subscription);
    kube_free(kube);
    return buffer_take(&story);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!loop_base()) {
        loop_open();
        log_configure((struct log_options){.level = LOG_ERROR});
    }
    char *whole = story_of(bytes, size, size), *in_pieces = story_of(bytes, size, 1 + size % 61);
    REQUIRE(text_equal(whole, in_pieces));
    free(whole);
    free(in_pieces);
    return 0;
}
