/* Where the cluster is and who we are, from a kubeconfig or from the pod. Blocking: for start-up. */
#pragma once

#include "deployer/json.h"

/* It owns its fields. All but the server and the namespace may be NULL. */
struct kubeconfig {
    char *server, *server_name, *proxy, *namespace;
    char *ca, *certificate, *key; /* PEM */
    bool insecure;
    char *token, *token_file;
    json_object *exec; /* the plugin's settings, with what to tell it under "info" */
};

/* From `path` if it is not NULL, else $KUBECONFIG, else the pod, else ~/.kube/config. context may be NULL. */
bool kubeconfig_load(struct kubeconfig *config, const char *path, const char *context, struct failure *failure);
void kubeconfig_clear(struct kubeconfig *config);
