/* What is known and stored of each repository, and the one listing or fetch that it may have under way. */
#pragma once

#include "deployer/repo.h"
#include "deployer/text.h"

/* A remote that owns its strings. What one set of credentials has learnt is not told to another. */
struct access {
    struct repo_remote remote;
    char fingerprint[SHA256_HEX_SIZE];
};

struct repo {
    char *url, *folder;
    struct link recency;
    unsigned users; /* queries and jobs; with none, the repository may be dropped */
    size_t stored_bytes;
    bool damaged;
    struct flight flight;

    struct map refs;  /* name -> commit id */
    double listed_at; /* when that listing began */
    char listed_for[SHA256_HEX_SIZE];
    struct map commits;  /* whole or abbreviated id -> the commit, for those in the folder */
    struct map setbacks; /* the recent failures of listings and fetches */
};

void access_copy(struct access *access, const struct repo_remote *remote);
void access_clear(struct access *access);

struct repo *repo_acquire(const char *url);
void repo_release(struct repo *repo);
/* Start the repository's flight, unless too many are under way. id is NULL for a listing; ref may be NULL. */
bool repo_fly(struct repo *repo, const struct access *access, const char *id, const char *ref, struct failure *failure);
/* How that listing or fetch failed, if it did so after `since`. */
const struct failure *repo_setback(const struct repo *repo, const struct access *access, const char *id, double since);
/* The next fetch starts from an empty folder. */
void repo_mark_damaged(struct repo *repo);
