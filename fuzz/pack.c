/* However a pack is cut into pieces, the indexer gets the same; and what it gets would pass again unchanged. */
#include "../runtime/git/pack.h"

#include <git2/odb_backend.h>
#include <string.h>

#include "../runtime/git/pack_format.h"
#include "support/harness.h"

static struct buffer *indexed;

/* These stand in for libgit2's indexer, and keep everything off the disk. */
int git_indexer_new(git_indexer **out, const char *path, unsigned mode, git_odb *odb, git_indexer_options *opts)
{
    (void)path, (void)mode, (void)odb, (void)opts;
    *out = NULL;
    return 0;
}

int git_indexer_append(git_indexer *idx, const void *data, size_t size, git_indexer_progress *stats)
{
    (void)idx, (void)stats;
    return buffer_add(indexed, data, size) ? 0 : -1;
}

int git_indexer_commit(git_indexer *idx, git_indexer_progress *stats)
{
    (void)idx, (void)stats;
    return 0;
}

const char *git_repository_path(const git_repository *repo)
{
    (void)repo;
    return "/dev/null/";
}

static bool pass(struct buffer *out, const void *bytes, size_t size, size_t piece)
{
    struct pack_intake intake = {0};
    git_odb *database;
    git_repository *repository;
    git_odb_writepack *pack;

    indexed = out;
    REQUIRE(git_odb_new(&database) == 0 && git_repository_wrap_odb(&repository, database) == 0);
    REQUIRE(pack_guard(repository, &intake) == 0 && git_odb_write_pack(&pack, database, NULL, NULL) == 0);
    for (size_t at = 0; at < size && !failed(&intake.failure); at += piece)
        pack->append(pack, (const char *)bytes + at, size - at < piece ? size - at : piece, NULL);
    if (!failed(&intake.failure))
        pack->commit(pack, NULL);
    pack->free(pack);
    git_repository_free(repository);
    git_odb_free(database);
    return !failed(&intake.failure);
}

static void require_passes_as(const struct buffer *expected, const void *bytes, size_t size, size_t piece)
{
    struct buffer out = {0};

    REQUIRE(pass(&out, bytes, size, piece) == (expected != NULL));
    REQUIRE(!expected || (out.size == expected->size && memcmp(out.data, expected->data, out.size) == 0));
    buffer_clear(&out);
}

/* The same bytes serve as a delta, on a base of the size that it asks for. */
static void apply_as_delta(const uint8_t *bytes, size_t size)
{
    struct buffer result = {.limit = MIB};
    uint64_t base_size, result_size;

    if (!pack_read_delta_sizes(&base_size, &result_size, bytes, size) || base_size > MIB)
        return;
    void *base = mem_zeroed(base_size + !base_size);
    REQUIRE(!pack_apply_delta(&result, base, base_size, bytes, size) || result.size == result_size);
    buffer_clear(&result);
    free(base);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static int opened;
    struct buffer whole = {0};

    opened = opened ? opened : git_libgit2_init();
    bool passed = pass(&whole, bytes, size, size);
    require_passes_as(passed ? &whole : NULL, bytes, size, 1 + size % 7);
    if (passed)
        require_passes_as(&whole, whole.data, whole.size, whole.size);
    buffer_clear(&whole);
    apply_as_delta(bytes, size);
    return 0;
}
