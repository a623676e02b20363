/* What a command's Lua is given in place of `io`: the type Console in scripts/types/console.lua. */
#pragma once

#include <lua.h>

#include "deployer/flags.h"

void console_push(lua_State *L, const struct flags *flags);
/* A line to standard error, without known secrets. */
void console_report(const char *line);
