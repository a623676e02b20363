/* A first-in, first-out list whose links live in its members. Zeroed lists and links are valid. One thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct link {
    struct link *next, *previous;
    void *owner;
};

struct list {
    struct link ring;
};

/* The body may remove the current member. */
#define LIST_EACH(item, list)                                                                                          \
    for (struct link * (item) = list_next(list, NULL), *following = (item) ? list_next(list, item) : NULL; (item);     \
         (item) = following, following = (item) ? list_next(list, item) : NULL)

/* Takes the link out of any list that it is in. */
void list_append(struct list *list, struct link *link, void *owner);
void list_remove(struct link *link);
struct link *list_next(const struct list *list, const struct link *link);
/* The first member's owner, or NULL. */
void *list_first(const struct list *list);

/* One who wants a single call when something that others may also wait for is over. */
struct waiter {
    struct link link;
    void (*wake)(void *argument);
    void *argument;
};

void waiter_join(struct waiter *waiter, struct list *waiters, void (*wake)(void *), void *argument);
void waiter_leave(struct waiter *waiter);
/* Those who join during the calls wait for the next round. */
void waiters_wake(struct list *waiters);
