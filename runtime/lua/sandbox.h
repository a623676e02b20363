/* The world that policy sees: a short list of globals that cannot be changed, and modules from memory. */
#pragma once

#include <lua.h>

#include "deployer/scripts.h"

/* Opens the libraries that the sandbox draws on. Once for each state. */
void sandbox_prepare(lua_State *L);
/* Pushes the `require` of a new sandbox. */
void sandbox_push_require(lua_State *L, const struct scripts *bundled, const struct scripts *site);
