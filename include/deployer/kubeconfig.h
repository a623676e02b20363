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

/* What the command line says. Each string may be NULL. */
struct kubeconfig_choice {
    const char *path, *context, *cluster, *user;
    bool as_kubectl;
};

/*
 * The files are `path`, else $KUBECONFIG, else ~/.kube/config. kubectl turns to the pod for what they leave open: the
 * cluster with its user, or only the namespace. A controller takes the pod first unless something else is named, and
 * never mixes the two.
 */
bool kubeconfig_load(struct kubeconfig *config, const struct kubeconfig_choice *choice, struct failure *failure);
void kubeconfig_clear(struct kubeconfig *config);
