/* The commands other than the operator itself. Each is a module in the scripts' folder `commands`. */
#pragma once

#include "deployer/flags.h"
#include "deployer/scripts.h"

/* Loads the policy as the operator would, and runs flags->verb. Returns the exit status. */
int command_run(const struct flags *flags, const struct scripts *bundled);
