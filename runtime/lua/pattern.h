/* Lua's pattern matcher backtracks without limit, and no hook can stop it. This finds out what a match would cost. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum pattern_use {
    PATTERN_FIRST,   /* find and match */
    PATTERN_REPLACE, /* gsub */
    PATTERN_EACH,    /* gmatch, in which ^ is no anchor */
};

/* A malformed pattern counts as affordable: Lua reports it as soon as it gets there. */
bool pattern_is_affordable(const char *subject, size_t subject_size, size_t start, const char *pattern,
                           size_t pattern_size, enum pattern_use use);
