/* A Lua state that holds one version of the policy, within a limit on memory. Counted references. Loop thread only. */
#pragma once

#include <lua.h>

#include "deployer/kube.h"
#include "deployer/scripts.h"

/* What the primitives reach. It outlives every VM. */
struct host {
    struct kube *kube; /* NULL where there is no cluster */
    const char *namespace;
};

struct vm;

/* The scripts are copied. Site scripts add to the bundled ones, or replace them. */
struct vm *vm_new(const struct host *host, const struct scripts *bundled, const struct scripts *site);
/* The VM on a state that someone else owns, such as a test runner, made on the first call. */
struct vm *vm_attach(lua_State *L, const struct host *host);
struct vm *vm_retain(struct vm *vm);
void vm_release(struct vm *vm);

lua_State *vm_state(const struct vm *vm);
const struct host *vm_host(const struct vm *vm);
/* The limit holds only while policy runs, so that the host's own calls into Lua cannot fail. */
void vm_limit_memory(struct vm *vm, bool limited);
/* Whether most of the allowed memory stays in use after a full collection. */
bool vm_is_crowded(struct vm *vm);

/* Pops the function that vm_push_module calls. */
void vm_set_require(lua_State *L);
/* Both push a value: the table of primitives, and what a module returns. The second may raise. */
void vm_push_primitives(lua_State *L);
void vm_push_module(lua_State *L, const char *name);
