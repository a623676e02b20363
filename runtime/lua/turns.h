/* Shares the one thread and the Lua heap among namespaces. Loop thread only. */
#pragma once

#include "deployer/list.h"
#include "deployer/vm.h"

/* One call into policy, with all its branches. */
struct party;

/* A wish to run. It lives in the task. */
struct turn {
    struct link link;
    struct party *party;
    void (*take)(void *argument);
    void *argument;
};

/* The key is an object's. One with no namespace, or NULL, stands for the operator's own work. */
struct party *party_new(struct vm *vm, const char *key);
/* When none of its turns is asked for. */
void party_free(struct party *party);
/* The party has asked something of the outside. */
void party_waits(const struct party *party);
/* The party is about to take that much memory. */
void party_expects(struct party *party, size_t bytes);
/* Its wait is a long one, so others need not wait for the party's memory. */
void party_stalls(const struct party *party);

/* Counts branches as they start and end. */
void party_add_branches(const struct party *party, int change);
/* Whether its namespace has fewer branches than its share. */
bool party_may_branch(const struct party *party);

/* `take` is called once from the loop, however often this is. list_remove on the link withdraws the wish. */
void turn_ask(struct turn *turn);
/* Whether the turn that is being taken has been long enough. */
bool turn_is_over(void);
/* No policy runs for a moment. */
void turns_pause(void);
