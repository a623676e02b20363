/*
 * Keeps the controllers on the site's newest policy that loads, from a ConfigMap or a folder, or else from the copy
 * that an earlier process stored. If none loads, they run the bundled one, and are told why. Loop thread only.
 */
#pragma once

#include "deployer/controllers.h"

struct policy;

/* With no folder it watches the ConfigMap. The arguments must outlive the result. */
struct policy *policy_new(const struct host *host, const struct scripts *bundled, const char *folder,
                          struct controllers *controllers);
/* Only the leader may record Events and store the copy, so it calls this when it takes over. */
void policy_lead(struct policy *policy);
bool policy_is_storing(const struct policy *policy);
/* After workers_stop. */
void policy_free(struct policy *policy);
