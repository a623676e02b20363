/* The state that the parts of the Kubernetes client share. */
#pragma once

#include "deployer/kube.h"
#include "deployer/list.h"
#include "deployer/map.h"

struct credentials {
    char *token, *certificate, *key;
    double valid_until; /* on the steady clock */
    bool plugin_running;
    struct list waiters;
    struct failure failure; /* of the plugin's last run */
};

struct kube {
    struct kubeconfig config;
    char *url, *connect_to;
    struct credentials credentials;
    double writes_until;
    struct map groups;        /* apiVersion -> what discovery found */
    struct list kind_waiters; /* woken when discovery finds kinds that it did not know */
    struct map watches;
    struct map event_subjects;
    struct list events_in_flight;
};

/* False while an exec plugin runs; join credentials.waiters, then look at credentials.failure. */
bool credentials_ready(struct kube *kube);
/* After a 401. False if there is no way to get others. */
bool credentials_expire(struct kube *kube);
void credentials_clear(struct credentials *credentials);

/* Runs the plugin on a worker. done borrows the reply's status, or the failure. */
void plugin_run(json_object *exec, void (*done)(void *argument, json_object *status, const struct failure *failure),
                void *argument);

/* Fills in the resource or the failure and returns NULL, or returns the waiters to join before asking again. */
struct list *discovery_find(struct kube *kube, const char *api_version, const char *kind, double asked_at,
                            struct kube_resource *resource, struct failure *failure);
void discovery_forget(struct kube *kube, const char *api_version);
void discovery_clear(struct kube *kube);

/* Lets caches show an object that we have just written, before its watch event comes. */
void watches_note_write(struct kube *kube, const struct packed *object);
void events_clear(struct kube *kube);
