#include "doubts.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MOST_SET_ASIDE (8 * MIB)
#define MOST_BUILT (256 * MIB)
#define DISK_BLOCK (4 * KIB)

struct key {
    char text[24];
};

static struct key key_of(uint64_t size)
{
    struct key key;

    snprintf(key.text, sizeof key.text, "%" PRIu64, size);
    return key;
}

void doubts_note_missing(struct doubts *doubts, uint64_t size)
{
    map_put(&doubts->sizes, key_of(size).text, doubts);
}

bool doubts_may_be_missing(const struct doubts *doubts, uint64_t size)
{
    return doubts->sizes.count && map_get(&doubts->sizes, key_of(size).text);
}

bool doubts_set_aside(struct doubts *doubts, const struct pack_entry *delta)
{
    return doubts->deltas.size + sizeof *delta + delta->size <= MOST_SET_ASIDE &&
           buffer_add(&doubts->deltas, delta, sizeof *delta);
}

static int build(git_odb *database, const struct pack_entry *delta, const unsigned char *content, size_t *built,
                 struct failure *failure)
{
    struct buffer result = {.limit = REPO_LARGEST_FILE};
    git_odb_object *base = NULL;
    git_oid id;

    git_oid_fromraw(&id, delta->base_id);
    if (!git_odb_exists_ext(database, &id, GIT_ODB_LOOKUP_NO_REFRESH))
        return 0;
    int code = git_odb_read(&base, database, &id);
    if (code < 0)
        return code;
    if (!pack_apply_delta(&result, git_odb_object_data(base), git_odb_object_size(base), content, delta->size))
        fail_retryable(failure, "BadReply", "the server sent a malformed pack");
    else if ((*built += result.size + DISK_BLOCK) > MOST_BUILT)
        fail(failure, "TooLarge", "the repository has more than %zu MiB of deltas whose base is in doubt",
             MOST_BUILT / MIB);
    else
        code = git_odb_write(&id, database, buffer_text(&result), result.size, git_odb_object_type(base));
    buffer_clear(&result);
    git_odb_object_free(base);
    return failed(failure) ? GIT_EUSER : code;
}

/* Git sends a base before its deltas, so one pass is enough. */
int doubts_settle(const struct doubts *doubts, git_repository *repository, size_t *stored, struct failure *failure)
{
    const unsigned char *bytes = (const unsigned char *)doubts->deltas.data;
    git_odb *database = NULL;
    struct pack_entry delta;
    size_t built = 0;

    if (!doubts->deltas.size)
        return 0;
    int code = git_repository_odb(&database, repository);
    if (code == 0)
        code = git_odb_refresh(database);
    for (size_t at = 0; code == 0 && at < doubts->deltas.size; at += sizeof delta + delta.size) {
        memcpy(&delta, bytes + at, sizeof delta);
        code = build(database, &delta, bytes + at + sizeof delta, &built, failure);
    }
    git_odb_free(database);
    *stored += built;
    return code;
}

void doubts_clear(struct doubts *doubts)
{
    map_clear(&doubts->sizes, NULL);
    buffer_clear(&doubts->deltas);
}
