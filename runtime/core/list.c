#include "deployer/list.h"

void list_remove(struct link *link)
{
    if (!link->next)
        return;
    link->next->previous = link->previous;
    link->previous->next = link->next;
    link->next = link->previous = NULL;
}

void list_append(struct list *list, struct link *link, void *owner)
{
    struct link *ring = &list->ring;

    list_remove(link);
    if (!ring->next)
        ring->next = ring->previous = ring;
    *link = (struct link){.next = ring, .previous = ring->previous, .owner = owner};
    ring->previous->next = link;
    ring->previous = link;
}

struct link *list_next(const struct list *list, const struct link *link)
{
    struct link *next = (link ? link : &list->ring)->next;

    return next == &list->ring ? NULL : next;
}

void *list_first(const struct list *list)
{
    struct link *first = list_next(list, NULL);

    return first ? first->owner : NULL;
}

void waiter_join(struct waiter *waiter, struct list *waiters, void (*wake)(void *), void *argument)
{
    waiter->wake = wake;
    waiter->argument = argument;
    list_append(waiters, &waiter->link, waiter);
}

void waiter_leave(struct waiter *waiter)
{
    list_remove(&waiter->link);
}

void waiters_wake(struct list *waiters)
{
    struct list round = {0};
    struct waiter *waiter;

    while ((waiter = list_first(waiters)))
        list_append(&round, &waiter->link, waiter);
    while ((waiter = list_first(&round))) {
        waiter_leave(waiter);
        waiter->wake(waiter->argument);
    }
}
