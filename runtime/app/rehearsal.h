/* What a command needs to run a policy other than its own: see scripts/types/console.lua. */
#pragma once

#include <lua.h>

#include "deployer/kubeconfig.h"
#include "deployer/scripts.h"

/* Adds what a rehearsal needs, such as `load_policy`, to the console on top of the stack. */
void rehearsal_extend_console(lua_State *L, const struct scripts *bundled, const struct kubeconfig_choice *choice);
