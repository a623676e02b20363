#include "deployer/lease.h"

#include <limits.h>
#include <unistd.h>

#include "deployer/backoff.h"
#include "deployer/log.h"
#include "deployer/loop.h"
#include "deployer/metrics.h"
#include "deployer/text.h"

#define DURATION 15
#define RENEW_DEADLINE 10.0
#define RENEW_PERIOD 2.0
#define REQUEST_TIMEOUT 5.0
#define RELEASE_TRIES 2

static const struct metric LEADING = {
    "leader_election_master_status", "1 if this process holds the lease, else 0.", METRIC_GAUGE, {0}};

struct lease {
    struct kube *kube;
    char *namespace, *name, *identity;
    void (*changed)(void *, bool);
    void *argument;

    json_object *seen; /* the Lease as last read or written */
    double seen_changing_at, sent_at;
    bool leading;
    bool is_as_written; /* our last write went through, so a renewal need not read first */
    bool claimed;       /* the Lease may name us, even if no reply has said so */
    unsigned releases;
    struct kube_call *call;
    struct timer *next_round, *expiry;
};

static void send_request(struct lease *lease, const char *method, json_object *body, void (*done)(void *))
{
    const char *name = text_equal(method, "POST") ? NULL : lease->name;

    kube_call_free(lease->call);
    lease->sent_at = clock_steady();
    lease->call =
        kube_start(lease->kube, &(struct kube_request){
                                    .method = method,
                                    .target = {"coordination.k8s.io/v1", "Lease", lease->namespace, name, NULL},
                                    .body = body ? json_text(body) : NULL,
                                    .unfenced = true,
                                    .timeout = REQUEST_TIMEOUT,
                                    .done = done,
                                    .argument = lease,
                                });
}

static void end_round(struct lease *lease)
{
    const struct failure *failure = &kube_reply(lease->call)->failure;

    if (failed(failure) && failure->status != 409)
        LOG(LOG_WARN, "cannot read or write the lease", "lease", lease->name, "error", failure->message);
    /* A candidate polls more often than client-go does, so that a clean stop hands over within 3 s. */
    timer_start(lease->next_round, lease->leading ? RENEW_PERIOD : random_between(0.5, 1));
}

static void observe(struct lease *lease, json_object *object)
{
    if (!json_object_equal(json_at(object, "spec"), json_at(lease->seen, "spec")))
        lease->seen_changing_at = clock_steady(); /* the holder's clock may differ from ours, so it is never read */
    json_object_put(lease->seen);
    lease->seen = json_object_get(object);
}

static void set_leading(struct lease *lease, bool leading)
{
    lease->leading = leading;
    METRIC(&LEADING, leading, "name", lease->name);
    LOG(leading ? LOG_INFO : LOG_ERROR, leading ? "won the lease" : "lost the lease", "lease", lease->name, "identity",
        lease->identity);
    lease->changed(lease->argument, leading);
}

static void stand_down(struct lease *lease)
{
    kube_allow_writes_until(lease->kube, 0);
    kube_call_free(lease->call);
    lease->call = NULL;
    timer_stop(lease->next_round);
    timer_stop(lease->expiry);
}

static void lose(void *argument)
{
    struct lease *lease = argument;

    stand_down(lease);
    lease->claimed = false;
    set_leading(lease, false);
}

static void on_claimed(void *argument)
{
    struct lease *lease = argument;
    json_object *written = kube_reply(lease->call)->object;

    lease->is_as_written = written != NULL;
    if (written) {
        observe(lease, written);
        kube_allow_writes_until(lease->kube, lease->sent_at + RENEW_DEADLINE);
        timer_start(lease->expiry, lease->sent_at + RENEW_DEADLINE - clock_steady());
        if (!lease->leading)
            set_leading(lease, true);
    }
    end_round(lease);
}

/* Writes over what was last seen, whose resourceVersion guards against a rival. */
static void write_holder(struct lease *lease, const char *holder, int duration, void (*done)(void *))
{
    json_object *body = NULL;
    char now[TIMESTAMP_SIZE];

    if (lease->seen)
        json_object_deep_copy(lease->seen, &body, NULL);
    else
        json_set_string(body = json_object_new_object(), "metadata.name", lease->name);
    text_format_time(now, clock_unix(), 6);
    if (*holder && !text_equal(holder, json_string_at(body, "spec.holderIdentity"))) {
        int transitions = json_object_get_int(json_at(body, "spec.leaseTransitions"));

        json_set_string(body, "spec.acquireTime", now);
        json_set(body, "spec.leaseTransitions", json_object_new_int(lease->seen ? transitions + 1 : 0));
    }
    json_set_string(body, "spec.holderIdentity", holder);
    json_set_string(body, "spec.renewTime", now);
    json_set(body, "spec.leaseDurationSeconds", json_object_new_int(duration));
    send_request(lease, lease->seen ? "PUT" : "POST", body, done);
    json_object_put(body);
}

static bool is_held_by_another(const struct lease *lease)
{
    const char *holder = json_string_at(lease->seen, "spec.holderIdentity");
    int duration = json_object_get_int(json_at(lease->seen, "spec.leaseDurationSeconds"));

    return holder && *holder && !text_equal(holder, lease->identity) &&
           clock_steady() < lease->seen_changing_at + duration;
}

static void report_holder(const struct lease *lease, json_object *object)
{
    const char *holder = json_string_at(object, "spec.holderIdentity");

    if (holder && *holder && !text_equal(holder, lease->identity) &&
        !text_equal(holder, json_string_at(lease->seen, "spec.holderIdentity")))
        LOG(LOG_INFO, "another process holds the lease", "lease", lease->name, "holder", holder);
}

static void on_read(void *argument)
{
    struct lease *lease = argument;
    struct kube_reply *reply = kube_reply(lease->call);

    if (failed(&reply->failure) && !failure_is(&reply->failure, "NotFound")) {
        end_round(lease);
        return;
    }
    report_holder(lease, reply->object);
    observe(lease, reply->object);
    lease->claimed = !is_held_by_another(lease);
    if (lease->claimed)
        write_holder(lease, lease->identity, DURATION, on_claimed);
    else if (lease->leading)
        lose(lease);
    else
        end_round(lease);
}

static void on_renewed(void *argument)
{
    struct lease *lease = argument;

    lease->is_as_written = false;
    if (kube_reply(lease->call)->failure.status == 409) /* it was edited, deleted or taken over */
        send_request(lease, "GET", NULL, on_read);
    else
        on_claimed(lease);
}

static void start_round(void *argument)
{
    struct lease *lease = argument;

    if (lease->is_as_written)
        write_holder(lease, lease->identity, DURATION, on_renewed);
    else
        send_request(lease, "GET", NULL, on_read);
}

struct lease *lease_new(struct kube *kube, const char *namespace, const char *name, void (*changed)(void *, bool),
                        void *argument)
{
    struct lease *lease = mem_zeroed(sizeof *lease);
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    *lease = (struct lease){
        .kube = kube,
        .namespace = mem_string(namespace),
        .name = mem_string(name),
        .identity = mem_format("%s_%08x%08x", host, (unsigned)random_between(0, UINT_MAX),
                               (unsigned)random_between(0, UINT_MAX)),
        .changed = changed,
        .argument = argument,
        .next_round = timer_new(start_round, lease),
        .expiry = timer_new(lose, lease),
    };
    METRIC(&LEADING, 0, "name", name);
    kube_allow_writes_until(kube, 0);
    timer_start(lease->next_round, 0);
    return lease;
}

static void on_read_to_release(void *argument);

static void on_released(void *argument)
{
    struct lease *lease = argument;

    /* A conflict is with our own last renewal, which may arrive after it was cancelled. */
    if (kube_reply(lease->call)->failure.status == 409 && ++lease->releases < RELEASE_TRIES)
        send_request(lease, "GET", NULL, on_read_to_release);
    else
        lease->claimed = false;
}

static void on_read_to_release(void *argument)
{
    struct lease *lease = argument;

    observe(lease, kube_reply(lease->call)->object);
    if (text_equal(json_string_at(lease->seen, "spec.holderIdentity"), lease->identity))
        write_holder(lease, "", 1, on_released);
    else
        on_released(lease);
}

void lease_release(struct lease *lease)
{
    stand_down(lease);
    if (lease->claimed) /* a renewal may have been under way, so what was last seen can be stale */
        send_request(lease, "GET", NULL, on_read_to_release);
    while (lease->claimed)
        loop_turn();
}

void lease_free(struct lease *lease)
{
    if (!lease)
        return;
    kube_call_free(lease->call);
    timer_free(lease->next_round);
    timer_free(lease->expiry);
    json_object_put(lease->seen);
    free(lease->namespace);
    free(lease->name);
    free(lease->identity);
    free(lease);
}
