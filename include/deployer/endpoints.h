/* The operator's own ports: probes and metrics. Loop thread only. */
#pragma once

#include "deployer/controllers.h"
#include "deployer/flags.h"

struct endpoints;

/* The arguments must outlive the result, which is NULL on failure. */
struct endpoints *endpoints_new(const struct flags *flags, struct kube *kube, const struct controllers *controllers,
                                struct failure *failure);
void endpoints_free(struct endpoints *endpoints);
