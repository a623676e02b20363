#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "binding.h"
#include "deployer/http.h"
#include "deployer/proxy.h"
#include "deployer/secret.h"
#include "deployer/text.h"

#define DEFAULT_TIMEOUT 30.0
#define LONGEST_TIMEOUT 600.0
#define DEFAULT_SIZE_LIMIT (4 * MIB)
#define LARGEST_SIZE_LIMIT (64 * MIB)

static void drop_call(void *call)
{
    http_free(call);
}

static void push_response(lua_State *L, struct http_call *call)
{
    const struct http_reply *reply = http_reply(call);

    lua_createtable(L, 0, 3);
    lua_pushinteger(L, reply->status);
    lua_setfield(L, -2, "status");
    lua_pushlstring(L, buffer_text(&reply->body), reply->body.size);
    lua_setfield(L, -2, "body");
    lua_newtable(L);
    for (struct curl_header *header = NULL; (header = http_next_header(call, header));) {
        luaL_Buffer name;

        luaL_buffinit(L, &name);
        for (const char *at = header->name; *at; at++)
            luaL_addchar(&name, (char)tolower((unsigned char)*at));
        luaL_pushresult(&name);
        lua_pushstring(L, header->value);
        lua_rawset(L, -3);
    }
    lua_setfield(L, -2, "headers");
}

static int replied(lua_State *L, int status, lua_KContext context)
{
    struct http_call *call = task_held();
    const struct http_reply *reply = http_reply(call);

    (void)status, (void)context;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (!failed(&reply->failure)) {
        push_response(L, call);
        return task_let_go(1);
    }
    push_failure(L, &reply->failure);
    if (reply->status) {
        push_response(L, call);
        lua_setfield(L, -2, "response");
    }
    return task_let_go(2);
}

static void add_form(struct buffer *body, const char *const *pairs)
{
    for (size_t i = 0; pairs[i]; i++) {
        buffer_add(body, i % 2 ? "=" : "&", i > 0);
        text_add_url_escaped(body, pairs[i], strlen(pairs[i]));
    }
}

/* A server may echo the secrets in the value on top of the stack. It has been encoded, so it has no cycle. */
static void remember_secrets(lua_State *L)
{
    size_t size;

    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (is_secret(L, -1)) {
        const char *bytes = to_bytes(L, -1, &size);

        secret_remember(bytes, size);
    } else if (lua_istable(L, -1)) {
        for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
            remember_secrets(L);
    }
}

/* Fills in the body from `body`, `json` or `form`, and returns the type that it implies. */
static const char *read_body(lua_State *L, struct http_request *request)
{
    struct buffer *body = &push_scratch(L)->buffer;
    const char *type = NULL;
    int kinds = 0;

    if (push_field(L, 1, "body") != LUA_TNIL) {
        kinds++;
        if (!(request->body = to_bytes(L, -1, &request->body_size)))
            luaL_error(L, "body must be a string or a secret");
        remember_secrets(L);
    }
    if (push_field(L, 1, "json") != LUA_TNIL) {
        kinds++;
        if (encode_json(body, L, -1))
            remember_secrets(L);
        type = "application/json";
    }
    if (push_field(L, 1, "form") != LUA_TNIL) {
        kinds++;
        add_form(body, push_pairs(L, -1, true));
        type = "application/x-www-form-urlencoded";
    }
    if (kinds > 1)
        luaL_error(L, "a request has only one of body, json and form");
    if (type) {
        request->body = buffer_text(body);
        request->body_size = body->size;
    }
    return type;
}

static const char **read_headers(lua_State *L, const char *content_type)
{
    size_t count = 0;

    push_field(L, 1, "headers");
    const char **given = push_pairs(L, -1, true);
    for (; given[count]; count += 2)
        if (strcasecmp(given[count], "Content-Type") == 0)
            content_type = NULL;
    const char **headers = lua_newuserdatauv(L, (count + 3) * sizeof(char *), 0);
    headers[0] = "Content-Type";
    headers[1] = content_type;
    memcpy(headers + 2, given, (count + 1) * sizeof(char *));
    return headers;
}

static int send_request(lua_State *L)
{
    struct http_request request = {.done = task_wake};

    luaL_checktype(L, 1, LUA_TTABLE);
    if (!(request.url = optional_secret(L, 1, "url")))
        return luaL_error(L, "url is missing");
    request.headers = read_headers(L, read_body(L, &request));
    if (!(request.method = optional_text(L, 1, "method")))
        request.method = request.body ? "POST" : "GET";
    request.route.ca = optional_text(L, 1, "ca");
    request.route.proxy = optional_secret(L, 1, "proxy");
    request.route.insecure = optional_flag(L, 1, "insecure");
    request.timeout = fmax(fmin(optional_number(L, 1, "timeout", DEFAULT_TIMEOUT), LONGEST_TIMEOUT), 0.001);
    request.size_limit =
        (size_t)fmax(fmin(optional_number(L, 1, "size_limit", DEFAULT_SIZE_LIMIT), LARGEST_SIZE_LIMIT), 1);
    double patience = optional_number(L, 1, "patience", TASK_PATIENCE);
    request.argument = task_that_can_wait(L);
    task_hold(request.argument, http_start(&request), drop_call);
    return task_wait_patiently(L, replied, patience);
}

/* The operator's own proxy variables, by their lower-case names. One that holds a password is a secret. */
static int proxy_variables(lua_State *L)
{
    static const char *const names[][2] = {
        {"http_proxy", "HTTP_PROXY"}, {"https_proxy", "HTTPS_PROXY"}, {"no_proxy", "NO_PROXY"}};

    lua_newtable(L);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = proxy_variable(names[i][1], names[i][0]);

        if (!value)
            continue;
        if (strchr(value, '@'))
            push_secret(L, value, strlen(value));
        else
            lua_pushstring(L, value);
        lua_setfield(L, -2, names[i][0]);
    }
    return 1;
}

void bind_http(lua_State *L)
{
    static const luaL_Reg functions[] = {{"proxies", proxy_variables}, {"request", send_request}, {NULL, NULL}};

    luaL_newlib(L, functions);
}
