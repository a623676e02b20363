/* What a command needs to run a policy other than its own: see scripts/types/console.lua. */
#pragma once

#include <lua.h>

#include "deployer/scripts.h"

/* Adds `load_policy`, `last_line` and `rest` to the console on top of the stack. */
void rehearsal_extend_console(lua_State *L, const struct scripts *bundled);
