/* A whole list, a page at a time. */
#include "deployer/kube.h"

#define PAGE_SIZE "100"     /* a page is parsed whole, and its objects may be large */
#define SMALL_PAGE_SIZE "5" /* fits in a reply however large they are */
#define MOST_RESTARTS 3

struct kube_list {
    struct kube *kube;
    char *api_version, *kind, *namespace, *as_user, *query, *token;
    struct kube_list_request request; /* not for its strings */
    struct kube_call *call;
    bool small_pages;
    unsigned restarts;
};

static void on_page(void *argument);

static void request_page(struct kube_list *list, const char *token)
{
    struct buffer query = {0};

    mem_replace(&list->token, token);
    kube_call_free(list->call);
    buffer_add_string(&query, list->query);
    kube_query_add(&query, "limit", list->small_pages ? SMALL_PAGE_SIZE : PAGE_SIZE);
    kube_query_add(&query, "continue", list->token);
    list->call = kube_start(list->kube, &(struct kube_request){
                                            .method = "GET",
                                            .target = {list->api_version, list->kind, list->namespace, NULL, NULL},
                                            .query = query.data,
                                            .as_user = list->as_user,
                                            .done = on_page,
                                            .argument = list,
                                        });
    buffer_clear(&query);
}

static bool complete_items(struct kube_list *list, json_object *page, struct failure *failure)
{
    json_object *items = json_at(page, "items");

    if (!json_at(page, "metadata"))
        return fail_retryable(failure, "BadReply", "the API server's reply is not a list");
    for (size_t i = 0; i < json_length(items); i++) {
        json_object *item = json_object_array_get_idx(items, i);

        if (!json_string_at(item, "metadata.name"))
            return fail_retryable(failure, "BadReply", "the API server listed an object with no name");
        json_set_string(item, "apiVersion", list->api_version);
        json_set_string(item, "kind", list->kind);
    }
    return true;
}

static void on_page(void *argument)
{
    struct kube_list *list = argument;
    struct kube_reply *reply = kube_reply(list->call);
    const char *token = json_string_at(reply->object, "metadata.continue");

    if (failure_is(&reply->failure, "Expired") && !list->request.one_page && list->restarts++ < MOST_RESTARTS) {
        request_page(list, NULL);
        return;
    }
    if (failure_is(&reply->failure, "TooLarge") && !list->small_pages) {
        list->small_pages = true;
        request_page(list, list->token);
        return;
    }
    if (failed(&reply->failure) || !complete_items(list, reply->object, &reply->failure)) {
        list->request.done(list->request.argument, &reply->failure, NULL);
        return;
    }
    list->request.page(list->request.argument, json_at(reply->object, "items"), !list->token);
    if (list->request.one_page)
        list->request.done(list->request.argument, NULL, token && *token ? token : NULL);
    else if (token && *token)
        request_page(list, token);
    else
        list->request.done(list->request.argument, NULL, json_string_at(reply->object, "metadata.resourceVersion"));
}

struct kube_list *kube_list_start(struct kube *kube, const struct kube_list_request *request)
{
    struct kube_list *list = mem_zeroed(sizeof *list);
    struct buffer query = {0};

    kube_query_add(&query, "labelSelector", request->label_selector);
    kube_query_add(&query, "fieldSelector", request->field_selector);
    *list = (struct kube_list){.kube = kube,
                               .api_version = mem_string(request->target.api_version),
                               .kind = mem_string(request->target.kind),
                               .namespace = mem_string(request->target.namespace),
                               .as_user = mem_string(request->as_user),
                               .query = buffer_take(&query),
                               .request = *request};
    request_page(list, request->token);
    return list;
}

void kube_list_free(struct kube_list *list)
{
    if (!list)
        return;
    kube_call_free(list->call);
    free(list->api_version);
    free(list->kind);
    free(list->namespace);
    free(list->as_user);
    free(list->query);
    free(list->token);
    free(list);
}
