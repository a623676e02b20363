#pragma once

#include <lua.h>

int program_run(lua_State *L);
