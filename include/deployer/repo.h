/*
 * Git repositories, read through a bounded cache of bare copies. Askers with the same remote share listings and
 * fetches, one at a time. Those with other credentials share nothing. Loop thread only; libgit2 runs on workers.
 */
#pragma once

#include <stdatomic.h>

#include "deployer/buffer.h"
#include "deployer/failure.h"
#include "deployer/flight.h"
#include "deployer/map.h"

#define COMMIT_ID_SIZE 41
#define REPO_LARGEST_FILE (16 * MIB)

/* They may be changed only while no query or fetch is under way, as specs do to reach them. */
extern struct repo_limits {
    size_t listing_bytes, pack_bytes, objects, unpacked_bytes; /* of one fetch */
    size_t fetching_memory, fetching_bytes;                    /* of all fetches under way */
    size_t cached_repos, cached_bytes, cached_refs;
} repo_limits;

/* How often reads have opened a repository or loaded a tree, for specs. */
extern atomic_size_t repo_loads;

struct repo_remote {
    const char *url;
    const char *username, *password, *ca, *proxy; /* each may be NULL */
    double timeout;                               /* of a listing, and of silence during a fetch */
};

/* Everything is copied, but for the asker, which must outlive the query. */
struct repo_question {
    enum repo_verb { REPO_RESOLVE, REPO_READ, REPO_LIST, REPO_TAGS, REPO_BRANCHES } verb;
    struct repo_remote remote;
    const char *revision; /* a tag, branch, full ref or commit id; NULL for tags and branches */
    const char *path;     /* to read or list */
    bool fresh;           /* even a tag needs a listing that began after the asker asked */
    size_t largest_now;   /* unless 0, a larger file is read only after repo_query_go_on */
    const struct asker *asker;
};

struct repo_answer {
    struct failure failure;
    char commit[COMMIT_ID_SIZE];
    char *ref;             /* the full name that the revision matched; NULL for a commit id */
    struct buffer content; /* of a file that was read */
    size_t put_off;        /* the size of one that was not read yet, or 0 */
    struct map entries;    /* of a folder: name -> "file", "folder", "link" or "submodule" */
    struct map refs;       /* the tags or the branches: short name -> commit id */
    struct repo_submodule {
        struct buffer path, rest; /* where it is, with no link on the way; and the path that is left inside it */
        char commit[COMMIT_ID_SIZE];
    } submodule; /* with the failure InSubmodule */
};

struct repo_query;

void repos_open(void);
/* After workers_stop, and when no query is left. */
void repos_close(void);

struct repo_query *repo_ask(const struct repo_question *question, void (*done)(void *), void *argument);
const struct repo_answer *repo_answer(const struct repo_query *query);
/* Reads the file that was put off, and calls `done` again. */
void repo_query_go_on(struct repo_query *query);
/* Stops waiting. Shared work goes on. */
void repo_query_free(struct repo_query *query);
