/*
 * rt.secret.public_key and rt.secret.unseal: text that another program sends over a channel that others can read.
 *
 * The sender compresses it with zlib and makes an X25519 key for this one message. The AES-256-GCM key is the SHA-256
 * of the shared secret, the sender's public key and the recipient's, and the nonce is zero. The message is the sender's
 * public key, the ciphertext and the tag.
 */
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>
#include <zlib.h>

#include "binding.h"
#include "deployer/text.h"

#define KEY 32
#define TAG 16
#define LARGEST_TEXT (16 * MIB)

/* The caller frees the result. */
static EVP_PKEY *key_pair(const char *seed, size_t size, unsigned char public_key[KEY])
{
    unsigned char digest[KEY];
    EVP_PKEY *pair = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, SHA256((const void *)seed, size, digest), KEY);

    if (pair)
        EVP_PKEY_get_raw_public_key(pair, public_key, &(size_t){KEY});
    return pair;
}

/* Writes size - KEY - TAG bytes. */
static bool decrypt(unsigned char *out, const char *seed, size_t seed_size, const unsigned char *sealed, size_t size)
{
    struct {
        unsigned char shared[KEY], sender[KEY], recipient[KEY];
    } agreed;
    unsigned char key[KEY], nonce[12] = {0};
    EVP_PKEY *own = key_pair(seed, seed_size, agreed.recipient);
    EVP_PKEY *sender = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, memcpy(agreed.sender, sealed, KEY), KEY);
    EVP_PKEY_CTX *exchange = own && sender ? EVP_PKEY_CTX_new(own, NULL) : NULL;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int written;
    bool opened =
        exchange && cipher && EVP_PKEY_derive_init(exchange) > 0 && EVP_PKEY_derive_set_peer(exchange, sender) > 0 &&
        EVP_PKEY_derive(exchange, agreed.shared, &(size_t){KEY}) > 0 &&
        EVP_DecryptInit(cipher, EVP_aes_256_gcm(), SHA256((const void *)&agreed, sizeof agreed, key), nonce) &&
        EVP_DecryptUpdate(cipher, out, &written, sealed + KEY, (int)(size - KEY - TAG)) &&
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG, (void *)(sealed + size - TAG)) > 0 &&
        EVP_DecryptFinal(cipher, out + written, &written);

    EVP_CIPHER_CTX_free(cipher);
    EVP_PKEY_CTX_free(exchange);
    EVP_PKEY_free(sender);
    EVP_PKEY_free(own);
    ERR_clear_error(); /* or this thread's next TLS connection would find it */
    return opened;
}

/* (private_key) */
int secret_public_key(lua_State *L)
{
    size_t size;
    const char *seed = check_bytes(L, 1, &size);
    struct buffer *encoded = &push_scratch(L)->buffer;
    unsigned char public_key[KEY];
    EVP_PKEY *pair = key_pair(seed, size, public_key);

    if (!pair)
        return luaL_error(L, "OpenSSL offers no X25519");
    EVP_PKEY_free(pair);
    text_add_base64(encoded, (const char *)public_key, KEY);
    push_text_or_secret(L, encoded, false);
    return 1;
}

/* (private_key, sealed) */
int secret_unseal(lua_State *L)
{
    size_t seed_size, size;
    const char *seed = check_bytes(L, 1, &seed_size), *sealed = check_bytes(L, 2, &size);
    unsigned char *compressed = push_scratch(L)->block = mem_zeroed(size + 1);
    unsigned char *text = push_scratch(L)->block = mem_zeroed(LARGEST_TEXT);
    uLongf length = LARGEST_TEXT;
    struct failure failure = {0};

    if (size < KEY + TAG || !decrypt(compressed, seed, seed_size, (const void *)sealed, size))
        fail(&failure, "Invalid", "the text is damaged, or was sealed for another key");
    else if (uncompress(text, &length, compressed, size - KEY - TAG) != Z_OK)
        fail(&failure, "Invalid", "the text is not compressed, or is larger than %zu MiB", LARGEST_TEXT / MIB);
    if (failed(&failure))
        return push_failure(L, &failure);
    lua_pushlstring(L, (const char *)text, length);
    return 1;
}
