/* Events: a repeat raises the count of the last one, and a token bucket limits the Events of each object. */
#include <math.h>
#include <string.h>

#include "client.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/secret.h"
#include "deployer/text.h"

#define BURST 100.0 /* enough for the Events of about ten runs */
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
    json_object *event;
    bool repeat;
    struct kube_call *call; /* NULL while an earlier count of the same Event is on its way */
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
    json_object_put(sending->event);
    free(sending);
}

static void on_sent(void *argument);

static void transmit(struct sending *sending)
{
    const char *namespace = json_string_at(sending->event, "involvedObject.namespace");
    json_object *patch = json_object_new_object();
    struct kube_request request = {"POST",
                                   .target = {"v1", "Event", namespace ? namespace : "default", NULL, NULL},
                                   .body = json_text(sending->event),
                                   .plain_text = true,
                                   .done = on_sent,
                                   .argument = sending};

    if (sending->repeat) {
        json_set(patch, "count", json_object_get(json_at(sending->event, "count")));
        json_set_string(patch, "lastTimestamp", json_string_at(sending->event, "lastTimestamp"));
        request.method = "PATCH";
        request.target.name = json_string_at(sending->event, "metadata.name");
        request.body = json_text(patch);
        request.content_type = "application/merge-patch+json";
    }
    kube_call_free(sending->call);
    sending->call = kube_start(sending->kube, &request);
    json_object_put(patch);
}

/* The counts of one Event go one at a time, or a later one could overtake its creation. */
static void send_oldest_count(struct kube *kube, json_object *event)
{
    LIST_EACH (link, &kube->events_in_flight) {
        struct sending *sending = link->owner;

        if (!text_equal(json_string_at(sending->event, "metadata.name"), json_string_at(event, "metadata.name")))
            continue;
        if (!sending->call)
            transmit(sending);
        return;
    }
}

static void on_sent(void *argument)
{
    struct sending *sending = argument;
    const struct failure *failure = &kube_reply(sending->call)->failure;

    if (sending->repeat && failure_is(failure, "NotFound")) { /* the Event has expired */
        sending->repeat = false;
        transmit(sending);
        return;
    }
    if (failed(failure) && !failure_is(failure, "NamespaceTerminating") && !failure_is(failure, "NotFound"))
        LOG(LOG_WARN, "cannot record an Event", "error", failure->message);
    list_remove(&sending->link);
    send_oldest_count(sending->kube, sending->event);
    free_sending(sending);
}

static void send_event(struct kube *kube, const struct kube_event *event, const char *key,
                       const struct subject *subject)
{
    struct sending *sending = mem_zeroed(sizeof *sending);
    char digest[SHA256_HEX_SIZE];

    text_sha256(digest, key, strlen(key)); /* the object's own name may be too long, or not fit for an Event */
    char *name = mem_format("itz-deployer.%llx.%.8s", subject->last_id, digest);
    *sending = (struct sending){
        .kube = kube, .event = describe(event, name, subject->repeats), .repeat = subject->repeats > 1};
    list_append(&kube->events_in_flight, &sending->link, sending);
    in_flight++;
    send_oldest_count(kube, sending->event);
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
