/* Which resource serves a kind. What is found is kept until a request shows that it is gone; absence is not kept. */
#include <stdio.h>
#include <string.h>

#include "client.h"
#include "deployer/loop.h"
#include "deployer/text.h"

#define MISS_MEMORY 0.5 /* keeps a burst that asks for an absent kind from flooding the server */

struct group {
    struct kube *kube;
    struct map kinds; /* -> struct kube_resource */
    struct kube_call *call;
    struct list waiters;
    double answered_at;
    struct failure failure;
};

bool fail_no_such_kind(struct failure *failure, const char *api_version, const char *kind)
{
    return fail_retryable(failure, "NoSuchKind", "the cluster does not serve %s %s", api_version, kind);
}

/* True if a kind is new. */
static bool read_resources(struct group *group, json_object *resources)
{
    struct map known = group->kinds;
    bool news = false;

    group->kinds = (struct map){0};
    for (size_t i = 0; i < json_length(resources); i++) {
        json_object *item = json_object_array_get_idx(resources, i);
        const char *plural = json_string_at(item, "name"), *kind = json_string_at(item, "kind");

        if (!plural || !kind || strchr(plural, '/'))
            continue;
        struct kube_resource *resource = mem_zeroed(sizeof *resource);
        snprintf(resource->plural, sizeof resource->plural, "%s", plural);
        resource->namespaced = json_true_at(item, "namespaced");
        free(map_put(&group->kinds, kind, resource));
        news |= !map_get(&known, kind);
    }
    map_clear(&known, free);
    return news;
}

static void on_answer(void *argument)
{
    struct group *group = argument;
    struct kube_reply *reply = kube_reply(group->call);

    group->failure = reply->failure.status == 404 ? (struct failure){0} : reply->failure;
    group->answered_at = clock_steady();
    bool news = !failed(&group->failure) && read_resources(group, json_at(reply->object, "resources"));
    kube_call_free(group->call);
    group->call = NULL;
    waiters_wake(&group->waiters);
    if (news)
        waiters_wake(&group->kube->kind_waiters);
}

static bool is_api_version(const char *text)
{
    const char *slash = strchr(text, '/');

    return *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-/")] && *text != '.' && slash != text &&
           (!slash || (slash[1] && !strpbrk(slash + 1, "./")));
}

struct list *discovery_find(struct kube *kube, const char *api_version, const char *kind, double asked_at,
                            struct kube_resource *resource, struct failure *failure)
{
    if (!is_api_version(api_version)) {
        fail(failure, "Invalid", "\"%s\" is not an apiVersion", api_version);
        return NULL;
    }
    struct group *group = map_get(&kube->groups, api_version);
    if (!group) {
        map_put(&kube->groups, api_version, group = mem_zeroed(sizeof *group));
        group->kube = kube;
    }
    const struct kube_resource *known = map_get(&group->kinds, kind);
    if (known) {
        *resource = *known;
        return NULL;
    }
    if (group->answered_at && group->answered_at >= asked_at - MISS_MEMORY) {
        *failure = group->failure;
        if (!failed(failure))
            fail_no_such_kind(failure, api_version, kind);
        return NULL;
    }
    if (!group->call) {
        char *path = mem_format("/%s/%s", strchr(api_version, '/') ? "apis" : "api", api_version);

        group->call =
            kube_start(kube, &(struct kube_request){"GET", .path = path, .done = on_answer, .argument = group});
        free(path);
    }
    return &group->waiters;
}

void discovery_forget(struct kube *kube, const char *api_version)
{
    struct group *group = map_get(&kube->groups, api_version);

    if (group) {
        map_clear(&group->kinds, free);
        group->answered_at = 0;
    }
}

static void free_group(void *argument)
{
    struct group *group = argument;

    kube_call_free(group->call);
    map_clear(&group->kinds, free);
    free(group);
}

void discovery_clear(struct kube *kube)
{
    map_clear(&kube->groups, free_group);
}
