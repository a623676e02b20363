/* The operator's life: connect, load policy, lead, work, and stop cleanly on SIGTERM or SIGINT. */
#pragma once

#include "deployer/flags.h"
#include "deployer/scripts.h"

/* Returns when it has stopped; false if it could not start, or lost the lease. */
bool operator_run(const struct flags *flags, const struct scripts *bundled, struct failure *failure);
