#include "deployer/review.h"

#include <string.h>

#include "deployer/list.h"
#include "deployer/loop.h"
#include "deployer/map.h"
#include "deployer/text.h"

#define ALLOWED_FOR 60.0
#define REFUSED_FOR 30.0
#define MOST_ANSWERS 1024
#define MOST_UNDER_WAY 16

struct answer {
    int status;
    double expires_at;
};

struct review {
    struct link link;
    struct kube *kube;
    char digest[SHA256_HEX_SIZE], *path;
    struct kube_call *call;
    void (*done)(void *, int);
    void *argument;
};

static struct map answers; /* by a digest of the token and the path */
static struct list under_way;
static unsigned under_way_count;

static void finish(struct review *review, int status)
{
    if (status != 500) {
        struct answer *answer = mem_zeroed(sizeof *answer);

        *answer = (struct answer){status, clock_steady() + (status == 200 ? ALLOWED_FOR : REFUSED_FOR)};
        if (answers.count >= MOST_ANSWERS)
            map_clear(&answers, free);
        free(map_put(&answers, review->digest, answer));
    }
    review->done(review->argument, status);
    under_way_count--;
    list_remove(&review->link);
    kube_call_free(review->call);
    free(review->path);
    free(review);
}

/* Takes over the body. */
static void ask(struct review *review, const char *path, json_object *body, void (*done)(void *))
{
    kube_call_free(review->call);
    review->call =
        kube_start(review->kube, &(struct kube_request){"POST", .path = path, .body = json_text(body), .unfenced = true,
                                                        .timeout = 5, .done = done, .argument = review});
    json_object_put(body);
}

static void on_authorized(void *argument)
{
    json_object *reply = kube_reply(((struct review *)argument)->call)->object;

    finish(argument, !reply ? 500 : json_true_at(reply, "status.allowed") ? 200 : 403);
}

static void on_authenticated(void *argument)
{
    struct review *review = argument;
    json_object *reply = kube_reply(review->call)->object, *user = json_at(reply, "status.user");

    if (!json_true_at(reply, "status.authenticated")) {
        finish(review, reply ? 401 : 500);
        return;
    }
    json_object *body = json_object_new_object();
    json_set_string(body, "spec.user", json_string_at(user, "username"));
    json_set_string(body, "spec.uid", json_string_at(user, "uid"));
    json_set(body, "spec.groups", json_object_get(json_at(user, "groups")));
    json_set(body, "spec.extra", json_object_get(json_at(user, "extra")));
    json_set_string(body, "spec.nonResourceAttributes.path", review->path);
    json_set_string(body, "spec.nonResourceAttributes.verb", "get");
    ask(review, "/apis/authorization.k8s.io/v1/subjectaccessreviews", body, on_authorized);
}

void review_access(struct kube *kube, const char *token, const char *path, void (*done)(void *, int), void *argument)
{
    char *question = mem_format("%s %s", path, token), digest[SHA256_HEX_SIZE];

    text_sha256(digest, question, strlen(question));
    free(question);
    const struct answer *answer = map_get(&answers, digest);
    bool known = answer && clock_steady() < answer->expires_at;
    if (known || under_way_count >= MOST_UNDER_WAY) {
        done(argument, known ? answer->status : 500);
        return;
    }
    struct review *review = mem_zeroed(sizeof *review);
    json_object *body = json_object_new_object();
    *review = (struct review){.kube = kube, .path = mem_string(path), .done = done, .argument = argument};
    memcpy(review->digest, digest, sizeof digest);
    list_append(&under_way, &review->link, review);
    under_way_count++;
    json_set_string(body, "spec.token", token);
    ask(review, "/apis/authentication.k8s.io/v1/tokenreviews", body, on_authenticated);
}

void reviews_stop(void)
{
    LIST_EACH (link, &under_way)
        finish(link->owner, 500);
    map_clear(&answers, free);
}
