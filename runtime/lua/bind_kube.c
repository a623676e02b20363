/* rt.kube: writes, logs, events and discovery. The reads are in bind_kube_read.c. */
#include <ctype.h>
#include <string.h>

#include "deployer/text.h"
#include "kube_binding.h"

#define FIELD_MANAGER "itz-deployer"

struct kube_target check_target(lua_State *L, int index, bool named)
{
    struct kube_target target = {0};

    luaL_checktype(L, index, LUA_TTABLE);
    target.api_version = required_text(L, index, "apiVersion");
    target.kind = required_text(L, index, "kind");
    int identity = push_field(L, index, "metadata") == LUA_TTABLE ? lua_gettop(L) : index;
    target.namespace = optional_text(L, identity, "namespace");
    target.name = named ? required_text(L, identity, "name") : NULL;
    return target;
}

const char *impersonated_user(lua_State *L)
{
    return lua_tostring(L, lua_upvalueindex(1));
}

struct kube *check_cluster(lua_State *L)
{
    struct kube *kube = task_vm() ? vm_host(task_vm())->kube : NULL;

    if (!kube)
        luaL_error(L, "there is no cluster here");
    return kube;
}

static void hide_values(lua_State *L, int table)
{
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        size_t size = 0;
        const char *bytes = to_bytes(L, -1, &size);

        lua_pushvalue(L, -2);
        push_secret(L, bytes ? bytes : "", size);
        lua_rawset(L, table);
    }
}

void push_object(lua_State *L, const struct packed *object)
{
    static const char *const APPLIED = "kubectl.kubernetes.io/last-applied-configuration"; /* it repeats the data */

    push_packed(L, object);
    if (!text_equal(packed_string_at(object, "kind"), "Secret") ||
        !text_equal(packed_string_at(object, "apiVersion"), "v1"))
        return;
    int secret = lua_gettop(L);
    if (push_field(L, secret, "data") == LUA_TTABLE)
        hide_values(L, lua_gettop(L));
    push_field(L, secret, "metadata");
    push_field(L, -1, "annotations");
    if (push_field(L, -1, APPLIED) == LUA_TSTRING) {
        push_secret(L, lua_tostring(L, -1), lua_rawlen(L, -1));
        lua_setfield(L, -3, APPLIED);
    }
    lua_settop(L, secret);
}

static int object_replied(lua_State *L, int status, lua_KContext context)
{
    struct kube_reply *reply = kube_reply(task_held());

    (void)status, (void)context;
    if (failed(&reply->failure))
        return task_let_go(push_failure(L, &reply->failure));
    push_object(L, packed_in(&reply->packed, 0));
    if (!reply->warnings)
        return task_let_go(1);
    lua_pushnil(L);
    push_json(L, reply->warnings);
    return task_let_go(3);
}

static int quiet_write_replied(lua_State *L, int status, lua_KContext context)
{
    const struct kube_reply *reply = kube_reply(task_held());

    if (!failed(&reply->failure) && task_scope()->item)
        queue_item_knows(task_scope()->item, cache_version(packed_in(&reply->packed, 0)));
    return object_replied(L, status, context);
}

static lua_KFunction after_write(lua_State *L, int options)
{
    return optional_flag(L, options, "quiet") && !optional_flag(L, options, "dry_run") ? quiet_write_replied : NULL;
}

static void drop_call(void *call)
{
    kube_call_free(call);
}

int kube_send(lua_State *L, struct kube_request *request, lua_KFunction resumed)
{
    struct task *task = task_that_can_wait(L);

    request->as_user = impersonated_user(L);
    request->packed = true;
    request->done = task_wake;
    request->argument = task;
    task_hold(task, kube_start(check_cluster(L), request), drop_call);
    return task_wait(L, resumed ? resumed : object_replied);
}

static const char *encode_body(lua_State *L, int index)
{
    struct scratch *scratch = push_scratch(L);

    encode_json(&scratch->buffer, L, index);
    return buffer_text(&scratch->buffer);
}

/* Sends the value at `body` with the options at `options`. */
static int send_write(lua_State *L, struct kube_request request, int body, int options, bool force)
{
    struct buffer *query = &push_scratch(L)->buffer;
    const char *manager = optional_text(L, options, "manager");

    kube_query_add(query, "fieldManager", manager ? manager : FIELD_MANAGER);
    kube_query_add(query, "force", force ? "true" : NULL);
    kube_query_add(query, "dryRun", optional_flag(L, options, "dry_run") ? "All" : NULL);
    kube_query_add(query, "fieldValidation", optional_flag(L, options, "strict") ? "Strict" : NULL);
    request.target.subresource = optional_text(L, options, "subresource");
    request.query = query->data;
    request.body = encode_body(L, body);
    return kube_send(L, &request, after_write(L, options));
}

/* (object, options?) */
static int create(lua_State *L)
{
    lua_settop(L, 2);
    check_optional_table(L, 2);
    bool named = optional_text(L, 2, "subresource") != NULL;
    struct kube_request request = {"POST", .target = check_target(L, 1, named)};
    /* A subresource may take another kind than the object's own. */
    return send_write(L, request, named && push_field(L, 2, "body") != LUA_TNIL ? lua_gettop(L) : 1, 2, false);
}

static int update(lua_State *L)
{
    check_optional_table(L, 2);
    return send_write(L, (struct kube_request){"PUT", .target = check_target(L, 1, true)}, 1, 2, false);
}

static int apply(lua_State *L)
{
    check_optional_table(L, 2);
    struct kube_request request = {"PATCH", .target = check_target(L, 1, true),
                                   .content_type = "application/apply-patch+yaml"};
    return send_write(L, request, 1, 2, optional_flag(L, 2, "force"));
}

/* (ref, patch, options?): a list is a JSON patch, and a map is a merge patch. */
static int patch(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    check_optional_table(L, 3);
    struct kube_request request = {"PATCH", .target = check_target(L, 1, true)};
    request.content_type = is_array(L, 2)                     ? "application/json-patch+json"
                           : optional_flag(L, 3, "strategic") ? "application/strategic-merge-patch+json"
                                                              : "application/merge-patch+json";
    return send_write(L, request, 2, 3, false);
}

/* (object, status, {quiet}?): replaces the whole status, unless the object has changed since it was read. */
static int write_status(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    check_optional_table(L, 3);
    struct kube_request request = {"PATCH", .target = check_target(L, 1, true), .query = "fieldManager=" FIELD_MANAGER,
                                   .content_type = "application/json-patch+json"};
    push_field(L, 1, "metadata");
    const char *version = required_text(L, -1, "resourceVersion");
    struct buffer *body = &push_scratch(L)->buffer;

    buffer_add_string(body, "[{\"op\":\"replace\",\"path\":\"/metadata/resourceVersion\",\"value\":");
    text_add_quoted(body, version, strlen(version));
    buffer_add_string(body, "},{\"op\":\"add\",\"path\":\"/status\",\"value\":");
    if (encode_json(body, L, 2))
        return luaL_error(L, "a status cannot hold a secret");
    buffer_add_string(body, "}]");
    request.body = body->data;
    request.target.subresource = "status";
    return kube_send(L, &request, after_write(L, 3));
}

/* (ref, {propagation, resource_version}?): given an object, it deletes only the one with that uid. */
static int delete_object(lua_State *L)
{
    check_optional_table(L, 2);
    struct kube_request request = {"DELETE", .target = check_target(L, 1, true)};
    const char *propagation = optional_text(L, 2, "propagation");
    struct scratch *options = push_scratch(L);

    options->json = json_object_new_object();
    /* The server's own default leaves a Job's pods behind. */
    json_set_string(options->json, "propagationPolicy", propagation ? propagation : "Background");
    json_set_string(options->json, "preconditions.resourceVersion", optional_text(L, 2, "resource_version"));
    int identity = push_field(L, 1, "metadata") == LUA_TTABLE ? lua_gettop(L) : 1;
    json_set_string(options->json, "preconditions.uid", optional_text(L, identity, "uid"));
    request.body = json_text(options->json);
    return kube_send(L, &request, NULL);
}

static int logs_replied(lua_State *L, int status, lua_KContext context)
{
    struct kube_reply *reply = kube_reply(task_held());

    (void)status, (void)context;
    if (failed(&reply->failure))
        return task_let_go(push_failure(L, &reply->failure));
    lua_pushlstring(L, buffer_text(reply->text), reply->text->size);
    return task_let_go(1);
}

/* ({namespace, name, container?, lines?, previous?, since?, timestamps?}) */
static int logs(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    struct kube_request request = {"GET", .plain_text = true, .timeout = 10};
    struct buffer *query = &push_scratch(L)->buffer;

    request.target =
        (struct kube_target){"v1", "Pod", required_text(L, 1, "namespace"), required_text(L, 1, "name"), "log"};
    buffer_add_format(query, "tailLines=%.0f", optional_number(L, 1, "lines", 1000));
    kube_query_add(query, "container", optional_text(L, 1, "container"));
    kube_query_add(query, "previous", optional_flag(L, 1, "previous") ? "true" : NULL);
    kube_query_add(query, "sinceTime", optional_text(L, 1, "since"));
    kube_query_add(query, "timestamps", optional_flag(L, 1, "timestamps") ? "true" : NULL);
    request.query = query->data;
    return kube_send(L, &request, logs_replied);
}

static int resource_replied(lua_State *L, int status, lua_KContext context)
{
    struct kube_reply *reply = kube_reply(task_held());

    (void)status, (void)context;
    if (failed(&reply->failure))
        return task_let_go(push_failure(L, &reply->failure));
    lua_createtable(L, 0, 2);
    set_text(L, "plural", reply->resource.plural);
    lua_pushboolean(L, reply->resource.namespaced);
    lua_setfield(L, -2, "namespaced");
    return task_let_go(1);
}

static int resource(lua_State *L)
{
    return kube_send(L, &(struct kube_request){.target = check_target(L, 1, false)}, resource_replied);
}

/* Whether the text up to `end` can name a group or a version, and so is one step of a path. */
static bool is_api_name(const char *name, char end)
{
    return isalnum((unsigned char)*name) && name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-")] == end;
}

static int api_group(lua_State *L)
{
    const char *name = check_text(L, 1);

    luaL_argcheck(L, is_api_name(name, '\0'), 1, "not the name of a group");
    return kube_send(L, &(struct kube_request){"GET", .path = lua_pushfstring(L, "/apis/%s", name)}, NULL);
}

static int api_groups(lua_State *L)
{
    return kube_send(L, &(struct kube_request){"GET", .path = "/apis"}, NULL);
}

/* ("v1" or "group/version") */
static int api_resources(lua_State *L)
{
    const char *name = check_text(L, 1), *slash = strchr(name, '/');

    luaL_argcheck(L, slash ? is_api_name(name, '/') && is_api_name(slash + 1, '\0') : is_api_name(name, '\0'), 1,
                  "not an apiVersion");
    const char *path = lua_pushfstring(L, "/%s/%s", slash ? "apis" : "api", name);
    return kube_send(L, &(struct kube_request){"GET", .path = path}, NULL);
}

/* (object, {reason, message, warning?}) */
static int event(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    struct kube_target target = check_target(L, 1, true);
    struct scratch *subject = push_scratch(L);

    subject->json = json_object_new_object();
    json_set_string(subject->json, "apiVersion", target.api_version);
    json_set_string(subject->json, "kind", target.kind);
    json_set_string(subject->json, "metadata.namespace", target.namespace);
    json_set_string(subject->json, "metadata.name", target.name);
    push_field(L, 1, "metadata");
    json_set_string(subject->json, "metadata.uid", optional_text(L, -1, "uid"));
    kube_record(check_cluster(L), &(struct kube_event){subject->json, optional_flag(L, 2, "warning"),
                                                       required_text(L, 2, "reason"), required_text(L, 2, "message")});
    return 0;
}

static int as_service_account(lua_State *L);

/* Replaces the user on top of the stack with the functions that act as that user. */
static void push_functions(lua_State *L)
{
    static const luaL_Reg functions[] = {{"apply", apply},
                                         {"as", as_service_account},
                                         {"cached", kube_cached},
                                         {"cached_list", kube_cached_list},
                                         {"create", create},
                                         {"delete", delete_object},
                                         {"event", event},
                                         {"get", kube_get},
                                         {"list", kube_list},
                                         {"logs", logs},
                                         {"page", kube_page},
                                         {"patch", patch},
                                         {"resource", resource},
                                         {"status", write_status},
                                         {"update", update},
                                         {"group", api_group},
                                         {"groups", api_groups},
                                         {"resources", api_resources},
                                         {NULL, NULL}};

    luaL_newlibtable(L, functions);
    lua_insert(L, -2);
    luaL_setfuncs(L, functions, 1);
}

static int as_service_account(lua_State *L)
{
    lua_pushfstring(L, "system:serviceaccount:%s:%s", check_text(L, 1), check_text(L, 2));
    push_functions(L);
    return 1;
}

void bind_kube(lua_State *L)
{
    lua_pushnil(L);
    push_functions(L);
}
