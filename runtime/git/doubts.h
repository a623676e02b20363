/*
 * Deltas that may have lost their base. One worker thread.
 *
 * A server without ofs-delta names a base by its id, and the id of a version that was left out of a pack is never
 * learnt. The indexer refuses a whole pack for one missing base. Only the size of that version is known, so each delta
 * on a base of that size is kept from the indexer, and is built afterwards if its base turns out to be there.
 */
#pragma once

#include "deployer/repo.h"
#include "pack_format.h"

struct doubts {
    struct map sizes;     /* of the objects that the indexer has not got */
    struct buffer deltas; /* each is its pack_entry, and then its inflated content */
};

void doubts_note_missing(struct doubts *doubts, uint64_t size);
bool doubts_may_be_missing(const struct doubts *doubts, uint64_t size);
/* False if there is no room for it. Otherwise the caller adds all of its content to `deltas`. */
bool doubts_set_aside(struct doubts *doubts, const struct pack_entry *delta);
/* Stores the results whose bases the repository has, and adds their size to `stored`. Returns a libgit2 code. */
int doubts_settle(const struct doubts *doubts, git_repository *repository, size_t *stored, struct failure *failure);
void doubts_clear(struct doubts *doubts);
