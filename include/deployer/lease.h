/* Leader election on a coordination.k8s.io Lease, by client-go's rules. Loop thread only. */
#pragma once

#include "deployer/kube.h"

struct lease;

/*
 * Campaigns at once, and lets the client write only while the lease is held. `changed` is called with true when it
 * is won, and with false when it is lost, which is final.
 */
struct lease *lease_new(struct kube *kube, const char *namespace, const char *name,
                        void (*changed)(void *argument, bool leading), void *argument);
/* Stops renewing and hands the lease over. It runs the loop until that is done, for a few seconds at most. */
void lease_release(struct lease *lease);
void lease_free(struct lease *lease);
