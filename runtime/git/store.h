/* The blocking steps on one bare repository. Worker threads; one fetch at a time for each folder. */
#pragma once

#include <stdatomic.h>

#include "deployer/repo.h"
#include "reader.h"

void store_open(void);
void store_close(void);

/* Fills `refs` with name -> commit id, which the caller frees. Annotated tags are peeled. */
bool store_list_refs(struct map *refs, const struct repo_remote *remote, const atomic_bool *stopping,
                     struct failure *failure);

struct store_fetch {
    const char *folder;
    const char *id;  /* whole or abbreviated */
    const char *ref; /* one that had this commit, or NULL */
    char commit[COMMIT_ID_SIZE];
    size_t stored; /* bytes that it added to the folder */
    bool moved;    /* the ref no longer leads to the commit, so the listing is out of date */
    bool suspect;  /* it failed, and neither the server nor the network is known to be the cause */
    bool no_room;  /* it failed because the disk is full */
};

/* Makes sure that the folder holds the commit, and fills in the fields from `commit` on. */
bool store_fetch(struct store_fetch *fetch, const struct repo_remote *remote, const atomic_bool *stopping,
                 struct failure *failure);

/* Reads or lists a path at answer->commit. After the failure "Damaged", the folder is no longer usable. */
bool store_read(struct repo_answer *answer, struct reader *reader, const char *folder, const char *path,
                enum repo_verb verb, size_t largest_now);
