/* A Lua state that holds one version of the policy, within a limit on memory. Counted references. Loop thread only. */
#pragma once

#include <lua.h>

#include "deployer/kube.h"
#include "deployer/scripts.h"

/* What the primitives reach. It outlives every VM. */
struct host {
    struct kube *kube; /* NULL where there is no cluster */
    const char *namespace;
    const char *namespaces;  /* those that controllers work in, unless they are cluster-wide: see scope.h */
    const char *controllers; /* which of them run, in the form of --controllers; NULL for all */
};

struct timer;
struct vm;

/* The scripts are copied, unless they are static. Site scripts add to the bundled ones, or replace them. A fault tells
 * policy why the site's are missing, and may be NULL. */
struct vm *vm_new(const struct host *host, const struct scripts *bundled, const struct scripts *site,
                  const char *fault);
/* The VM on a state that someone else owns, such as a test runner, made on the first call. */
struct vm *vm_attach(lua_State *L, const struct host *host);
struct vm *vm_retain(struct vm *vm);
void vm_release(struct vm *vm);

lua_State *vm_state(const struct vm *vm);
const struct host *vm_host(const struct vm *vm);
const char *vm_policy_version(const struct vm *vm);
/* The limit holds only while policy runs, so that the host's own calls into Lua cannot fail. */
void vm_limit_memory(struct vm *vm, bool limited);
/* The timer, which may be NULL, is started whenever an allocation is refused. */
void vm_on_exhaustion(struct vm *vm, struct timer *timer);
/* A little more than the limit is allowed, unless this withholds it. */
void vm_withhold_reserve(struct vm *vm, bool withheld);
/* All the bytes that were ever allocated. */
size_t vm_allocated(const struct vm *vm);
/* Whether much of the allowed memory is in use. */
bool vm_is_tight(const struct vm *vm);
/* Whether it stays so without the memos, after a full collection. */
bool vm_is_crowded(struct vm *vm);

/* Both pop a value: the function that vm_push_module calls, and the list of the site's modules. */
void vm_set_require(lua_State *L);
void vm_set_site_modules(lua_State *L);
/* Both push a value: the table of primitives, and what a module returns. The second may raise. */
void vm_push_primitives(lua_State *L);
void vm_push_module(lua_State *L, const char *name);
/* Loads each of the site's modules, so that a fault in one that is seldom used shows now. It may raise. */
void vm_load_site_modules(lua_State *L);
