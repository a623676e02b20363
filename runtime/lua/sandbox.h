/* The world that policy sees: a short list of globals that cannot be changed, and modules from memory. */
#pragma once

#include <lua.h>

#include "deployer/scripts.h"

/* Opens the libraries that the sandbox draws on. Once for each state. */
void sandbox_prepare(lua_State *L);
/* Replaces the library functions that could run for ever, in place, so behind the string metatable too. */
void sandbox_bound_libraries(lua_State *L);
/* Pushes a list of the names to require these files by. */
void sandbox_push_module_names(lua_State *L, const struct scripts *scripts);
/* Pushes the `require` of a new sandbox. */
void sandbox_push_require(lua_State *L, const struct scripts *bundled, const struct scripts *site);
