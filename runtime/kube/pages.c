/* A whole list, a page at a time. Each object is handed on as it arrives, so that no page is ever held. */
#include "deployer/cache.h"
#include "deployer/json_items.h"
#include "deployer/kube.h"
#include "deployer/scope.h"

#define PAGE_SIZE "100"
#define LARGEST_SHELL MIB /* a page, apart from its objects */
#define SNAPSHOT_TIMEOUT 60.0
#define MOST_RESTARTS 3

struct kube_list {
    struct kube *kube;
    char *api_version, *kind, *namespace, *scope, *as_user, *query, *first_token;
    struct kube_list_request request; /* its strings are not copied, and must not be read */
    struct kube_call *call;
    struct json_items items;
    bool from_snapshot, reconnected;
    unsigned restarts;
};

static void on_text(void *argument);
static void on_page(void *argument);

static void request_page(struct kube_list *list, const char *token)
{
    struct buffer query = {0};

    buffer_add_string(&query, list->query);
    kube_query_add(&query, "limit", PAGE_SIZE); /* the server's cache ignores it */
    kube_query_add(&query, "resourceVersion", list->from_snapshot && !token ? "0" : NULL);
    kube_query_add(&query, "continue", token);
    kube_call_free(list->call);
    buffer_clear(&list->items.shell);
    list->items = (struct json_items){.shell.limit = LARGEST_SHELL};
    list->call = kube_start(list->kube, &(struct kube_request){
                                            .method = "GET",
                                            .target = {list->api_version, list->kind, list->namespace, NULL, NULL},
                                            .query = query.data,
                                            .as_user = list->as_user,
                                            .timeout = list->from_snapshot ? SNAPSHOT_TIMEOUT : 0,
                                            .progress = on_text,
                                            .done = on_page,
                                            .argument = list,
                                        });
    buffer_clear(&query);
}

static void start_over(struct kube_list *list)
{
    list->request.discard(list->request.argument);
    request_page(list, list->first_token);
}

static bool hand_on(struct kube_list *list, const struct packed *object)
{
    const char *name = packed_string_at(object, "metadata.name");
    struct buffer trimmed = {0};

    if (name && scope_holds(list->scope, list->kind, packed_string_at(object, "metadata.namespace"), name)) {
        cache_trim(&trimmed, object, list->api_version, list->kind, list->request.keep);
        list->request.item(list->request.argument, packed_in(&trimmed, 0));
        buffer_clear(&trimmed);
    }
    return name != NULL;
}

static bool read_items(struct kube_list *list, struct failure *failure)
{
    struct buffer *text = kube_reply(list->call)->text, object = {0};
    const char *item;
    size_t size;
    bool sound = true;

    for (; sound && (item = json_items_next(&list->items, text, &size)); object.size = 0)
        sound = packed_from_json(&object, item, size, KUBE_UNREAD, failure) && hand_on(list, packed_in(&object, 0));
    buffer_clear(&object);
    return (sound && !list->items.shell.overflowed) ||
           fail_retryable(failure, "BadReply", "the API server's reply is not a list of named objects");
}

static void on_text(void *argument)
{
    struct kube_list *list = argument;
    struct failure failure;

    if (read_items(list, &failure))
        return;
    kube_call_free(list->call);
    list->call = NULL;
    list->request.done(list->request.argument, &failure, NULL);
}

static bool deserves_restart(struct kube_list *list, const struct failure *failure)
{
    if (failure_is(failure, "Unavailable") && !failure->status && !list->reconnected)
        return list->reconnected = true;
    return failure_is(failure, "Expired") && !list->request.one_page && list->restarts++ < MOST_RESTARTS;
}

static void go_on(struct kube_list *list, json_object *shell)
{
    const char *token = json_string_at(shell, "metadata.continue");

    token = token && *token ? token : NULL;
    if (list->request.one_page || !token) {
        list->request.done(list->request.argument, NULL,
                           list->request.one_page ? token : json_string_at(shell, "metadata.resourceVersion"));
    } else if (list->request.may_lag && !list->from_snapshot) {
        list->from_snapshot = true;
        start_over(list);
    } else {
        request_page(list, token);
    }
}

static void on_page(void *argument)
{
    struct kube_list *list = argument;
    struct failure failure = kube_reply(list->call)->failure;
    const struct buffer *text = &list->items.shell;
    json_object *shell = NULL;

    if (!failed(&failure) && read_items(list, &failure) &&
        !(json_parse(&shell, buffer_text(text), text->size, &failure) && json_at(shell, "metadata")))
        fail_retryable(&failure, "BadReply", "the API server's reply is not a list");
    if (!failed(&failure))
        go_on(list, shell);
    else if (deserves_restart(list, &failure))
        start_over(list);
    else
        list->request.done(list->request.argument, &failure, NULL);
    json_object_put(shell);
}

/* To find the few that match, the server would read and decode every object of the kind from etcd. */
static bool is_search(const struct kube_list_request *request)
{
    return request->label_selector || (request->field_selector && !request->target.namespace);
}

struct kube_list *kube_list_start(struct kube *kube, const struct kube_list_request *request)
{
    struct kube_list *list = mem_zeroed(sizeof *list);
    const char *namespace = request->target.namespace;
    struct buffer query = {0};

    kube_query_add(&query, "labelSelector", request->label_selector);
    kube_query_add(&query, "fieldSelector", request->field_selector);
    *list = (struct kube_list){.kube = kube,
                               .api_version = mem_string(request->target.api_version),
                               .kind = mem_string(request->target.kind),
                               .namespace = mem_string(namespace ? namespace : scope_only(request->scope)),
                               .scope = mem_string(namespace ? NULL : request->scope),
                               .as_user = mem_string(request->as_user),
                               .query = buffer_take(&query),
                               .first_token = mem_string(request->token),
                               .request = *request,
                               .from_snapshot = request->may_lag && is_search(request)};
    json_object_get(request->keep);
    request_page(list, request->token);
    return list;
}

void kube_list_free(struct kube_list *list)
{
    if (!list)
        return;
    kube_call_free(list->call);
    buffer_clear(&list->items.shell);
    json_object_put(list->request.keep);
    free(list->api_version);
    free(list->kind);
    free(list->namespace);
    free(list->scope);
    free(list->as_user);
    free(list->query);
    free(list->first_token);
    free(list);
}
