/* Asks the API server whether the holder of a token may get a path of ours. Answers are cached. Loop thread only. */
#pragma once

#include "deployer/kube.h"

/* `done` gets 200, 401, 403, or 500 if there is no answer. It may be called before this returns. */
void review_access(struct kube *kube, const char *token, const char *path, void (*done)(void *argument, int status),
                   void *argument);
/* Ends the reviews under way with 500, and forgets the answers. */
void reviews_stop(void);
