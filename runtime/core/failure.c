#include "deployer/failure.h"

#include <stdio.h>
#include <string.h>

#include "deployer/secret.h"

static void describe(struct failure *failure, const char *kind, bool retryable, char *message)
{
    struct failure described = {.retryable = retryable};
    struct buffer scrubbed = {0};

    /* Before the cut, which could leave half of a secret. */
    secret_scrub(&scrubbed, message, strlen(message), NULL);
    snprintf(described.kind, sizeof described.kind, "%s", kind);
    snprintf(described.message, sizeof described.message, "%s", buffer_text(&scrubbed));
    *failure = described;
    buffer_clear(&scrubbed);
    free(message);
}

bool fail(struct failure *failure, const char *kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    describe(failure, kind, false, mem_vformat(format, arguments));
    va_end(arguments);
    return false;
}

bool fail_retryable(struct failure *failure, const char *kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    describe(failure, kind, true, mem_vformat(format, arguments));
    va_end(arguments);
    return false;
}

bool failure_is(const struct failure *failure, const char *kind)
{
    return strcmp(failure->kind, kind) == 0;
}
