/* A controller as policy declares it, read and checked with no cluster. */
#pragma once

#include "deployer/vm.h"
#include "deployer/watch.h"

enum wake { WAKE_NONE, WAKE_ITSELF, WAKE_OWNER, WAKE_ALL, WAKE_BY_FUNCTION };

struct declared_watch {
    struct watch_spec spec; /* it owns its fields */
    enum wake wake;
    int function, index, primitives; /* registry references; the two functions keep one rt for all their calls */
    json_object *index_keep;
    bool takes_object;
    int toggle; /* a registry reference to `wake_while`; LUA_REFNIL without one */
};

struct declaration {
    struct link link;
    struct vm *vm;
    char *name;
    bool cluster_wide, chosen;
    const char *scope;              /* the host's namespaces, unless it is cluster-wide */
    int reconcile, gone;            /* registry references; gone may be LUA_REFNIL */
    struct declared_watch *watches; /* the controller's own kind is first */
    size_t watch_count;
    const struct declaration *group; /* of a member, until declarations_select */
    bool is_group, has_members;      /* a group reconciles nothing; its members are declared only while it is open */
};

/* Appends what the module `main` declares, with the members of the groups that `open` names, or of all if that is NULL.
 * On failure the list is left empty. */
bool declarations_read(struct list *declarations, struct vm *vm, const struct map *open, struct failure *failure);
/* Frees those that a choice such as "*,-capacity" leaves out. NULL keeps all. */
void declarations_select(struct list *declarations, const char *choice);
void declaration_free(struct declaration *declaration);
