/* A cache that a list and then a watch keep current. Subscribers with equal specs share one. Loop thread only. */
#pragma once

#include "deployer/cache.h"
#include "deployer/kube.h"
#include "deployer/list.h"
#include "deployer/map.h"

/* Everything is copied. All but the kind may be NULL or 0. */
struct watch_spec {
    const char *api_version, *kind, *namespace, *name, *label_selector, *field_selector;
    const char *scope; /* if it names no namespace: see scope.h */
    json_object *keep; /* see cache_trim */
    double renew;      /* about how often the connection is replaced, which bounds how long a dead one goes unnoticed */
    bool optional;     /* an installation may withhold the right to it */
};

enum watch_state {
    WATCH_STARTING,
    WATCH_SYNCED,
    WATCH_ABSENT,    /* the cluster does not serve the kind, yet */
    WATCH_FORBIDDEN, /* ... or does not let us list it */
    WATCH_FAILING,   /* the last list failed for another reason */
};

enum watch_change { WATCH_CAME, WATCH_CHANGED, WATCH_WENT };

struct watch;

/* The subscriber fills in the callbacks, and keeps the struct in place until it unsubscribes. */
struct subscription {
    /* The object is borrowed. It must not subscribe or unsubscribe. */
    void (*changed)(void *argument, const char *key, const struct packed *object, enum watch_change change);
    /* Our own write has changed the cache ahead of the stream, so `changed` is yet to come. */
    void (*written)(void *argument, const char *key);
    void (*state_changed)(void *argument);
    void *argument;
    struct watch *watch;
    struct link link;
};

void watch_subscribe(struct subscription *subscription, struct kube *kube, const struct watch_spec *spec);
void watch_unsubscribe(struct subscription *subscription);

enum watch_state watch_state(const struct watch *watch);
const struct watch_spec *watch_spec(const struct watch *watch);
/* Key -> struct packed. Valid until the loop's next turn. */
const struct map *watch_objects(const struct watch *watch);
