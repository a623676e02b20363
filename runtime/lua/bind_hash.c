/* Digests and encodings. Encoding or decoding a secret gives a secret. */
#include <openssl/rand.h>

#include "binding.h"
#include "deployer/text.h"

static int sha256(lua_State *L)
{
    size_t size;
    const char *bytes = check_bytes(L, 1, &size);
    char hex[SHA256_HEX_SIZE];

    text_sha256(hex, bytes, size);
    lua_pushstring(L, hex);
    return 1;
}

static int encode_with(lua_State *L, void (*add)(struct buffer *, const char *, size_t))
{
    size_t size;
    const char *bytes = check_bytes(L, 1, &size);
    struct scratch *scratch = push_scratch(L);

    add(&scratch->buffer, bytes, size);
    if (scratch->buffer.overflowed)
        return luaL_error(L, "cannot encode a value this large");
    push_text_or_secret(L, &scratch->buffer, is_secret(L, 1));
    return 1;
}

static int base64(lua_State *L)
{
    return encode_with(L, text_add_base64);
}

static int url_escape(lua_State *L)
{
    return encode_with(L, text_add_url_escaped);
}

static int unbase64(lua_State *L)
{
    size_t size;
    const char *text = check_bytes(L, 1, &size);
    struct scratch *scratch = push_scratch(L);
    struct failure failure;

    if (!text_add_base64_decoded(&scratch->buffer, text, size) || scratch->buffer.overflowed) {
        fail(&failure, "Invalid", "the text is not base64");
        return push_failure(L, &failure);
    }
    push_text_or_secret(L, &scratch->buffer, is_secret(L, 1));
    return 1;
}

static int nonce(lua_State *L)
{
    unsigned char bytes[32];
    char digest[SHA256_HEX_SIZE];

    if (RAND_bytes(bytes, sizeof bytes) != 1)
        return luaL_error(L, "the system gives no random bytes");
    text_sha256(digest, (const char *)bytes, sizeof bytes);
    lua_pushstring(L, digest);
    return 1;
}

void bind_hash(lua_State *L)
{
    static const luaL_Reg functions[] = {{"base64", base64},     {"nonce", nonce},           {"sha256", sha256},
                                         {"unbase64", unbase64}, {"url_escape", url_escape}, {NULL, NULL}};

    luaL_newlib(L, functions);
}
