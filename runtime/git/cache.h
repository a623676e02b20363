/* What is known and stored of each repository, and the one listing or fetch that it may have under way. */
#pragma once

#include "deployer/repo.h"
#include "deployer/text.h"

/*
 * A repository as one remote sees it. Another user name, password, CA or proxy on the same URL has an entry and a
 * folder of its own, so it is told nothing that this one has learnt, and never waits for this one's flight.
 */
struct repo {
    char key[SHA256_HEX_SIZE];
    char *folder;
    struct reader *reader;
    struct link recency;
    unsigned users; /* queries and jobs; with none, the repository may be dropped */
    size_t stored_bytes;
    bool damaged;
    struct flight flight;

    struct map refs;     /* name -> commit id */
    double listed_at;    /* when that listing began */
    struct map commits;  /* whole or abbreviated id -> the commit, for those in the folder */
    struct map setbacks; /* the recent failures of listings and fetches */
};

/* The copy owns its strings. */
struct repo_remote remote_copy(const struct repo_remote *remote);
void remote_clear(struct repo_remote *remote);

struct repo *repo_acquire(const struct repo_remote *remote);
void repo_release(struct repo *repo);
/* Start the repository's flight, unless too many are under way. id is NULL for a listing; ref may be NULL. */
bool repo_fly(struct repo *repo, const struct repo_remote *remote, const char *id, const char *ref,
              struct failure *failure);
/* How that listing or fetch failed, if it did so after `since`. */
const struct failure *repo_setback(const struct repo *repo, const char *id, double since);
/* The next fetch starts from an empty folder. */
void repo_mark_damaged(struct repo *repo);
