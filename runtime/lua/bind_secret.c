#include <openssl/crypto.h>
#include <string.h>

#include "binding.h"
#include "deployer/secret.h"

#define SECRET_TYPE "secret"

/* A secret is a userdata that holds its bytes and a NUL. */

bool is_secret(lua_State *L, int index)
{
    return lua_type(L, index) == LUA_TUSERDATA && luaL_testudata(L, index, SECRET_TYPE);
}

const char *to_bytes(lua_State *L, int index, size_t *size)
{
    if (lua_type(L, index) == LUA_TSTRING)
        return lua_tolstring(L, index, size);
    if (!is_secret(L, index))
        return NULL;
    *size = lua_rawlen(L, index) - 1;
    return lua_touserdata(L, index);
}

const char *check_bytes(lua_State *L, int index, size_t *size)
{
    const char *bytes = to_bytes(L, index, size);

    return bytes ? bytes : luaL_checklstring(L, index, size);
}

static int to_string(lua_State *L)
{
    lua_pushliteral(L, REDACTED);
    return 1;
}

static int concatenate(lua_State *L)
{
    size_t left_size, right_size;
    const char *left = check_bytes(L, 1, &left_size), *right = check_bytes(L, 2, &right_size);
    struct scratch *scratch = push_scratch(L);

    for (int side = 1; side <= 2; side++) /* so that "Bearer " .. token hides the token on its own too */
        if (is_secret(L, side))
            secret_remember(side == 1 ? left : right, side == 1 ? left_size : right_size);
    if (!buffer_add(&scratch->buffer, left, left_size) || !buffer_add(&scratch->buffer, right, right_size))
        return luaL_error(L, "the secret is too large");
    push_text_or_secret(L, &scratch->buffer, true);
    return 1;
}

static int equal(lua_State *L)
{
    size_t left_size, right_size;
    const char *left = to_bytes(L, 1, &left_size), *right = to_bytes(L, 2, &right_size);

    lua_pushboolean(L, left && right && left_size == right_size && CRYPTO_memcmp(left, right, left_size) == 0);
    return 1;
}

static int length(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)lua_rawlen(L, 1) - 1);
    return 1;
}

void push_secret(lua_State *L, const char *bytes, size_t size)
{
    static const luaL_Reg methods[] = {
        {"__concat", concatenate}, {"__eq", equal}, {"__len", length}, {"__tostring", to_string}, {NULL, NULL}};
    char *secret = lua_newuserdatauv(L, size + 1, 0);

    memcpy(secret, bytes, size);
    secret[size] = '\0';
    if (luaL_newmetatable(L, SECRET_TYPE))
        luaL_setfuncs(L, methods, 0);
    lua_setmetatable(L, -2);
}

void push_text_or_secret(lua_State *L, const struct buffer *text, bool secret)
{
    if (secret)
        push_secret(L, buffer_text(text), text->size);
    else
        lua_pushlstring(L, buffer_text(text), text->size);
}

static int wrap(lua_State *L)
{
    size_t size;
    const char *bytes = check_bytes(L, 1, &size);

    secret_remember(bytes, size);
    push_secret(L, bytes, size);
    return 1;
}

static int reveal(lua_State *L)
{
    size_t size;
    const char *bytes = check_bytes(L, 1, &size);

    lua_pushlstring(L, bytes, size);
    return 1;
}

static int is(lua_State *L)
{
    lua_pushboolean(L, is_secret(L, 1));
    return 1;
}

/* Pushes a set of the secrets in a list. It ends up in Lua's memory, which has a limit. */
static const struct secret_set *push_set(lua_State *L, int list)
{
    struct secret_set set = {0};

    luaL_checktype(L, list, LUA_TTABLE);
    struct scratch *scratch = push_scratch(L);
    for (lua_Integer i = 1; lua_rawgeti(L, list, i) != LUA_TNIL; i++) {
        size_t size = 0;
        const char *value = to_bytes(L, -1, &size);

        luaL_argcheck(L, value, list, "a list of secrets is expected");
        secret_set_add(&set, value, size);
        scratch->block = set.slots;
        lua_pop(L, 1);
    }
    size_t slots_size = set.capacity * sizeof *set.slots;
    struct secret_set *copy = lua_newuserdatauv(L, sizeof *copy + slots_size, 0);
    *copy = set;
    copy->slots = set.slots ? memcpy(copy + 1, set.slots, slots_size) : NULL;
    return copy;
}

static int scrub_with(lua_State *L, const struct secret_set *more)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    struct scratch *scratch = push_scratch(L);

    secret_scrub(&scratch->buffer, text, size, more);
    push_text_or_secret(L, &scratch->buffer, false);
    return 1;
}

static int scrub(lua_State *L)
{
    luaL_checkstring(L, 1);
    return scrub_with(L, lua_isnoneornil(L, 2) ? NULL : push_set(L, 2));
}

static int scrub_with_upvalue(lua_State *L)
{
    return scrub_with(L, lua_touserdata(L, lua_upvalueindex(1)));
}

static int scrubber(lua_State *L)
{
    push_set(L, 1);
    lua_pushcclosure(L, scrub_with_upvalue, 1);
    return 1;
}

void bind_secret(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"cached", secret_cached},         {"is", is},         {"keep", secret_keep}, {"kept", secret_kept},
        {"public_key", secret_public_key}, {"reveal", reveal}, {"scrub", scrub},      {"scrubber", scrubber},
        {"unseal", secret_unseal},         {"wrap", wrap},     {NULL, NULL}};

    luaL_newlib(L, functions);
}
