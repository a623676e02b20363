/*
 * A repository that stays open between reads, with the trees that they used last. Each path is followed from the top,
 * so without it a walk would parse a wide folder again for every entry in it.
 */
#pragma once

#include <git2.h>

struct reader;

/* Loop thread. A reader that is not in use closes its repository soon, and only a few stay open at all. */
struct reader *reader_new(void);
void reader_retain(struct reader *reader);
void reader_release(struct reader *reader);
/* Closes it now, unless it is in use. */
void reader_rest(struct reader *reader);
void reader_free(struct reader *reader);

/* Worker threads, which take turns. NULL if the folder cannot be opened. Either way, reader_leave must follow. */
git_repository *reader_enter(struct reader *reader, const char *folder);
/* The tree is borrowed until the next call. NULL if it cannot be read. */
const git_tree *reader_tree(struct reader *reader, const git_oid *id);
void reader_leave(struct reader *reader);
