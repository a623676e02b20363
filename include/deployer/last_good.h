/* A copy of the last good policy, which outlives the process. It is a Secret, because a folder of policy may have been
 * mounted from one. Every replica watches it, and the leader writes it. Loop thread only. */
#pragma once

#include "deployer/kube.h"
#include "deployer/scripts.h"

struct last_good;
struct timer;

/* The timer is started when the copy becomes known, and whenever it changes. The arguments must outlive the result. */
struct last_good *last_good_new(struct kube *kube, const char *namespace, const char *name, struct timer *changed);
void last_good_free(struct last_good *copy);

/* Whether the API server has said what there is, or has refused to. */
bool last_good_is_known(const struct last_good *copy);
/* How often it has changed since it became known. */
unsigned last_good_changes(const struct last_good *copy);
/* Whether there is a copy, and it was made of other files. */
bool last_good_differs(const struct last_good *copy, const struct scripts *files);
/* The failure is NotFound only if there is certainly no copy. The caller clears the files either way. */
bool last_good_read(const struct last_good *copy, struct scripts *files, struct failure *failure);

/* Stores the files, and restores them after any edit. `reason` says why they are in force in place of the site's
 * newest, or is NULL. */
void last_good_keep(struct last_good *copy, const struct scripts *files, const char *reason);
bool last_good_is_writing(const struct last_good *copy);
