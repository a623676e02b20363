/* Packs pass through here on their way to libgit2's indexer, which sets no limits of its own. Worker threads. */
#pragma once

#include <git2.h>

#include "deployer/repo.h"

struct pack_intake {
    size_t stored;          /* bytes that the packs take on disk */
    struct failure failure; /* why one was refused; libgit2's own errors are not copied here */
};

/* For every later fetch into the repository. The intake must outlive it. Returns a libgit2 code. */
int pack_guard(git_repository *repository, struct pack_intake *intake);
/* Whether files were left out of any of its packs for their size. */
bool pack_has_omissions(git_repository *repository);
