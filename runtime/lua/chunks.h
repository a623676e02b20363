/*
 * Compiled modules, shared by the sandboxes of one Lua state. The mock kit makes a sandbox for every spec, and would
 * spend much of its time compiling. Only static scripts are shared. `file` is a file's {chunk name, text}.
 */
#pragma once

#include <lua.h>
#include <stdbool.h>

/* Until this is called, nothing is kept. */
void chunks_share(lua_State *L);
/* Pushes the file's chunk, ready to run in that environment, or returns false. */
bool chunks_push(lua_State *L, int file, int environment);
/* After its run, so that the chunk does not keep the sandbox alive. */
void chunks_release(lua_State *L, int file);
/* Remembers the function on top of the stack as the file's chunk, and returns true. */
bool chunks_keep(lua_State *L, int file);
