/* Requests to the Kubernetes API server. Loop thread only; callbacks come from the loop, never from inside a call. */
#pragma once

#include "deployer/kubeconfig.h"
#include "deployer/packed.h"

/* A third of an object, and seldom of use to a client. */
#define KUBE_UNREAD "metadata.managedFields"

struct kube;
struct kube_call;

/* Takes over the config. */
struct kube *kube_new(struct kubeconfig *config);
/* After workers_stop, and when no call or watch is left. */
void kube_free(struct kube *kube);
/* Writes are refused after this time on the steady clock, so that a leader who overslept does no harm. */
void kube_allow_writes_until(struct kube *kube, double deadline);

/* The kind is looked up by discovery. namespace, name and subresource may be NULL. */
struct kube_target {
    const char *api_version, *kind, *namespace, *name, *subresource;
};

/* Everything is copied by kube_start. */
struct kube_request {
    const char *method;
    struct kube_target target;
    const char *path;  /* in place of a target */
    const char *query; /* escaped already; may be NULL */
    const char *body, *content_type;
    const char *as_user; /* to impersonate; may be NULL */
    bool plain_text;     /* the reply is not JSON, or is of no interest */
    bool packed;         /* the reply is wanted in that form, without KUBE_UNREAD; caches then see a write at once */
    bool whole;          /* a packed reply keeps KUBE_UNREAD */
    bool unfenced;       /* exempt from kube_allow_writes_until */
    double timeout;      /* 0 for the default */
    /* If set, the reply streams: it is called as text arrives, and drops what it has used. */
    void (*progress)(void *argument);
    void (*done)(void *argument);
    void *argument;
};

struct kube_resource {
    char plural[256];
    bool namespaced;
};

struct kube_reply {
    struct failure failure; /* its kind is the Status's reason, or NoSuchKind */
    struct kube_resource resource;
    json_object *object;   /* the parsed reply */
    struct buffer packed;  /* ... or that */
    json_object *warnings; /* an array of strings, or NULL */
    struct buffer *text;   /* of a plain or streamed reply */
};

/* With no method, only the kind is looked up. */
struct kube_call *kube_start(struct kube *kube, const struct kube_request *request);
struct kube_reply *kube_reply(struct kube_call *call);
/* Cancels the call if it is still going. It may be called from the callbacks, and with NULL. */
void kube_call_free(struct kube_call *call);

/* Appends &name=value, unless value is NULL. */
void kube_query_add(struct buffer *query, const char *name, const char *value);
bool fail_no_such_kind(struct failure *failure, const char *api_version, const char *kind);
/* Describes a Status object. */
bool kube_fail_status(struct failure *failure, json_object *status);

/* A whole list, a page at a time. Everything is copied by kube_list_start. */
struct kube_list_request {
    struct kube_target target;
    const char *label_selector, *field_selector, *as_user; /* each may be NULL */
    const char *scope;                                     /* if the target names no namespace: see scope.h */
    json_object *keep;                                     /* see cache_trim */
    /* A search, or a list of more than a page, comes from the server's cache: many times faster, but maybe behind. */
    bool may_lag;
    /* Only the page that `token` leads to (NULL: the first). `done` gets the next token in place of the version. */
    bool one_page;
    const char *token;
    /* The object is borrowed, and has a name. */
    void (*item)(void *argument, const struct packed *object);
    /* The items so far are void: the list begins again. */
    void (*discard)(void *argument);
    /* failure is NULL on success. The list may be freed from here, and from nowhere above. */
    void (*done)(void *argument, const struct failure *failure, const char *resource_version);
    void *argument;
};

struct kube_list;

struct kube_list *kube_list_start(struct kube *kube, const struct kube_list_request *request);
void kube_list_free(struct kube_list *list);

struct kube_event {
    json_object *object; /* its apiVersion, kind and metadata */
    bool warning;
    const char *reason, *message;
};

/* Records an Event in the background, scrubbed and limited in rate. A failure is only logged. */
void kube_record(struct kube *kube, const struct kube_event *event);
/* Whether Events are still on their way. */
bool kube_is_recording(const struct kube *kube);
