/* What every harness has, whether libFuzzer or replay.c drives it. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(property) ((property) ? (void)0 : broken(__FILE__, __LINE__, #property))

_Noreturn static inline void broken(const char *file, int line, const char *property)
{
    dprintf(2, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}
