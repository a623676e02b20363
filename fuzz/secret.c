/* A secret is found in base64, in percent escapes and in JSON, after any text. The input is the secret, a NUL, and that
   text. */
#include "deployer/secret.h"

#include <string.h>

#include "deployer/text.h"
#include "support/harness.h"

#define MARK "Zq7Lw2" /* it ends the secret, so that there is always something to find */

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    void (*const encodings[])(struct buffer *, const char *, size_t) = {text_add_base64, text_add_url_escaped,
                                                                        text_add_quoted};
    const uint8_t *end = memchr(bytes, '\0', size);
    size_t secret_size = end ? (size_t)(end - bytes) : size;
    struct buffer secret = {0};
    struct secret_set set = {0};

    buffer_add(&secret, bytes, secret_size);
    buffer_add_string(&secret, "\n" MARK);
    secret_set_add(&set, secret.data, secret.size);
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        struct buffer text = {0}, scrubbed = {0};

        buffer_add(&text, bytes + secret_size, size - secret_size);
        buffer_add_string(&text, " ");
        encodings[i](&text, secret.data, secret.size);
        secret_scrub(&scrubbed, text.data, text.size, &set);
        if (encodings[i] == text_add_quoted)
            scrubbed.size--;
        REQUIRE(scrubbed.size >= strlen(REDACTED));
        REQUIRE(memcmp(scrubbed.data + scrubbed.size - strlen(REDACTED), REDACTED, strlen(REDACTED)) == 0);
        buffer_clear(&text);
        buffer_clear(&scrubbed);
    }
    buffer_clear(&secret);
    free(set.slots);
    return 0;
}
