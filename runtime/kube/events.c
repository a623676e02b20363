/* Events: a repeat raises the count of the last one, and each object has a burst and then a trickle. */
#include <math.h>
#include <string.h>

#include "client.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/secret.h"
#include "deployer/text.h"

#define BURST 25.0
#define REFILL_SECONDS 300.0
#define LONGEST_MESSAGE 1024
#define MOST_SUBJECTS 1024
#define MOST_IN_FLIGHT 256

struct subject {
    double allowance, counted_at;
    char last_digest[SHA256_HEX_SIZE];
    long long last_id;
    int repeats;
};

struct sending {
    struct link link;
    struct kube *kube;
    struct kube_call *call;
};

static unsigned in_flight;

static struct subject *subject_of(struct kube *kube, const char *key)
{
    struct subject *subject = map_get(&kube->event_subjects, key);

    if (!subject) {
        if (kube->event_subjects.count >= MOST_SUBJECTS) /* forgetting costs only a fresh burst */
            map_clear(&kube->event_subjects, free);
        map_put(&kube->event_subjects, key, subject = mem_zeroed(sizeof *subject));
        *subject = (struct subject){.allowance = BURST, .counted_at = clock_steady()};
    }
    subject->allowance = fmin(BURST, subject->allowance + (clock_steady() - subject->counted_at) / REFILL_SECONDS);
    subject->counted_at = clock_steady();
    return subject;
}

static void count_repeat(struct subject *subject, const struct kube_event *event)
{
    char *content = mem_format("%d %s %s", event->warning, event->reason, event->message);
    char digest[SHA256_HEX_SIZE];

    text_sha256(digest, content, strlen(content));
    free(content);
    if (!text_equal(digest, subject->last_digest)) {
        memcpy(subject->last_digest, digest, sizeof digest);
        subject->last_id = (long long)fmax(clock_unix() * 1e6, (double)subject->last_id + 1);
        subject->repeats = 0;
    }
    subject->repeats++;
}

static void set_message(json_object *body, const char *message)
{
    struct buffer scrubbed = {0}, text = {0};

    secret_scrub(&scrubbed, message, strlen(message), NULL);
    text_add_utf8(&text, buffer_text(&scrubbed), scrubbed.size < LONGEST_MESSAGE ? scrubbed.size : LONGEST_MESSAGE);
    json_set_string(body, "message", buffer_text(&text));
    buffer_clear(&scrubbed);
    buffer_clear(&text);
}

static json_object *describe(const struct kube_event *event, const char *name, int repeats)
{
    json_object *body = json_object_new_object();
    char now[TIMESTAMP_SIZE];

    text_format_time(now, clock_unix(), 0);
    json_set_string(body, "lastTimestamp", now);
    json_set(body, "count", json_object_new_int(repeats));
    if (repeats > 1)
        return body;
    json_set_string(body, "firstTimestamp", now);
    json_set_string(body, "metadata.name", name);
    json_set_string(body, "involvedObject.apiVersion", json_string_at(event->object, "apiVersion"));
    json_set_string(body, "involvedObject.kind", json_string_at(event->object, "kind"));
    json_set_string(body, "involvedObject.namespace", json_string_at(event->object, "metadata.namespace"));
    json_set_string(body, "involvedObject.name", json_string_at(event->object, "metadata.name"));
    json_set_string(body, "involvedObject.uid", json_string_at(event->object, "metadata.uid"));
    json_set_string(body, "type", event->warning ? "Warning" : "Normal");
    json_set_string(body, "reason", event->reason);
    json_set_string(body, "source.component", "itz-deployer");
    set_message(body, event->message);
    return body;
}

static void free_sending(struct sending *sending)
{
    in_flight--;
    list_remove(&sending->link);
    kube_call_free(sending->call);
    free(sending);
}

static void on_sent(void *argument)
{
    struct sending *sending = argument;
    const struct failure *failure = &kube_reply(sending->call)->failure;

    if (failure_is(failure, "NotFound")) /* the Event that was to be counted up has expired */
        map_clear(&sending->kube->event_subjects, free);
    else if (failed(failure) && !failure_is(failure, "NamespaceTerminating"))
        LOG(LOG_WARN, "cannot record an Event", "error", failure->message);
    free_sending(sending);
}

static void send_event(struct kube *kube, const struct kube_event *event, const char *key,
                       const struct subject *subject)
{
    const char *namespace = json_string_at(event->object, "metadata.namespace");
    struct sending *sending = mem_zeroed(sizeof *sending);
    bool repeat = subject->repeats > 1;
    char digest[SHA256_HEX_SIZE];

    text_sha256(digest, key, strlen(key)); /* the object's own name may be too long, or not fit for an Event */
    char *name = mem_format("itz-deployer.%llx.%.8s", subject->last_id, digest);
    json_object *body = describe(event, name, subject->repeats);
    sending->kube = kube;
    sending->call =
        kube_start(kube, &(struct kube_request){
                             .method = repeat ? "PATCH" : "POST",
                             .target = {"v1", "Event", namespace ? namespace : "default", repeat ? name : NULL, NULL},
                             .body = json_text(body),
                             .content_type = repeat ? "application/merge-patch+json" : NULL,
                             .done = on_sent,
                             .argument = sending,
                         });
    list_append(&kube->events_in_flight, &sending->link, sending);
    in_flight++;
    json_object_put(body);
    free(name);
}

void kube_record(struct kube *kube, const struct kube_event *event)
{
    const char *uid = json_string_at(event->object, "metadata.uid");
    const char *key = uid ? uid : json_text(event->object);
    struct subject *subject = subject_of(kube, key);

    if (subject->allowance < 1 || in_flight >= MOST_IN_FLIGHT)
        return;
    subject->allowance--;
    count_repeat(subject, event);
    send_event(kube, event, key, subject);
}

bool kube_is_recording(const struct kube *kube)
{
    return list_first(&kube->events_in_flight) != NULL;
}

void events_clear(struct kube *kube)
{
    LIST_EACH (link, &kube->events_in_flight)
        free_sending(link->owner);
    map_clear(&kube->event_subjects, free);
}
