/* Why an operation failed. It travels with the operation, by value. Any thread. */
#pragma once

#include <stdbool.h>

#include "deployer/memory.h"

struct failure {
    char kind[48]; /* CamelCase; empty when nothing failed */
    char message[2048];
    bool retryable;
    int status;   /* of the HTTP reply, or 0 */
    double after; /* seconds that the other side asked us to wait, or 0 */
};

/* Both scrub known secrets from the message, and return false so that callers can return their result. */
bool fail(struct failure *failure, const char *kind, const char *format, ...) PRINTF_LIKE(3, 4);
bool fail_retryable(struct failure *failure, const char *kind, const char *format, ...) PRINTF_LIKE(3, 4);

static inline bool failed(const struct failure *failure)
{
    return failure->kind[0] != '\0';
}

bool failure_is(const struct failure *failure, const char *kind);
