/* libgit2's smart protocol over libcurl, because its own HTTP transport cannot time out. Worker threads. */
#pragma once

#include <git2.h>
#include <git2/sys/transport.h>
#include <stdatomic.h>

#include "pack.h"

/* One conversation with a server. The caller fills the first three fields, and frees it after the git_remote. */
struct session {
    const struct repo_remote *remote;
    const atomic_bool *stopping;
    double allowed;  /* seconds in all */
    double deadline; /* on the steady clock */
    struct failure failure;
    struct pack_intake intake;
    git_smart_subtransport_definition definition;
    char *moved_to; /* the URL after a redirect */
};

/* Callbacks that make a git_remote talk through the session. */
void session_callbacks(git_remote_callbacks *callbacks, struct session *session);
void session_clear(struct session *session);
