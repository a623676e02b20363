/*
 * The indexer holds a delta, its base and its result whole in memory, whatever their size. So a file that is too large
 * to be read never reaches it: a placeholder takes its place, and that of each delta on it. Everything else is passed
 * on as it came, but for the offsets and the checksum, which the placeholders change.
 */
#include "pack.h"

#include <git2/sys/odb_backend.h>
#include <openssl/evp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#if __has_include(<git2/sys/errors.h>) /* git_error_set_str is there from libgit2 1.8 */
#include <git2/sys/errors.h>
#endif

#include "doubts.h"
#include "pack_format.h"

#define FIRST_PRIORITY 100
#define OMISSIONS "omissions" /* a mark in the repository's folder */
#define LONGEST_PREAMBLE (64 * KIB)
#define BATCH_SIZE (64 * KIB)
#define INDEX_BYTES_PER_OBJECT 28
#define MEMORY_PER_OBJECT 200
#define MAPPED_AT_MOST (4 * MIB)
#define LEAST_MAPPED_PER_DELTA (256 * KIB)
#define SMALL_SHARE (4 * MIB) /* is never refused, so that large repositories do not hold up ordinary ones */

struct guard {
    git_odb_backend parent;
    git_repository *repository;
    struct pack_intake *intake;
};

struct place {
    uint32_t was, is; /* the offsets of an entry; `is` is 0 if it was left out */
};

struct pack {
    git_odb_writepack parent;
    struct pack_intake *intake;
    git_indexer *indexer;
    git_indexer_progress_cb on_progress;
    void *progress_payload;
    size_t mapped; /* an estimate, of the file that the indexer builds deltas from */
    enum { HEADER, ENTRY, PREAMBLE, CONTENT, TRAILER } stage;
    struct buffer input, output;
    size_t taken;         /* of the input */
    size_t read, written; /* of the whole pack */
    EVP_MD_CTX *checksum; /* of what is written */

    uint32_t objects;
    struct buffer places;
    uint64_t unpacked;
    size_t largest_delta, memory_share, disk_share;
    bool has_omissions;
    struct doubts doubts;

    struct pack_entry entry;
    size_t entry_at;
    bool keeping, setting_aside;
    z_stream inflater;
    struct buffer held; /* compressed content, until it is known whether the entry stays */
    unsigned char preamble[PACK_DELTA_PREAMBLE];
};

static atomic_size_t memory_in_use, disk_in_use; /* by all fetches under way */

static bool malformed(struct pack *pack)
{
    return fail_retryable(&pack->intake->failure, "BadReply", "the server sent a malformed pack");
}

static bool claim(struct pack *pack, atomic_size_t *in_use, size_t *share, size_t wanted, size_t most, const char *what)
{
    size_t total = atomic_fetch_add(in_use, wanted - *share) + wanted - *share;

    *share = wanted;
    if (total <= most || total == wanted || wanted <= SMALL_SHARE)
        return true;
    *in_use -= wanted; /* at once, or the others would be refused too before this one has ended */
    *share = 0;
    return fail_retryable(&pack->intake->failure, "Busy",
                          "other large repositories are being fetched, and all share %zu MiB of %s", most / MIB, what);
}

static size_t entries_seen(const struct pack *pack)
{
    return pack->places.size / sizeof(struct place);
}

static bool claim_shares(struct pack *pack)
{
    size_t memory = entries_seen(pack) * MEMORY_PER_OBJECT + 3 * pack->largest_delta + pack->doubts.deltas.size;

    return claim(pack, &memory_in_use, &pack->memory_share, memory, repo_limits.fetching_memory, "memory") &&
           claim(pack, &disk_in_use, &pack->disk_share, pack->written, repo_limits.fetching_bytes, "disk");
}

static const unsigned char *unread(const struct pack *pack)
{
    return (const unsigned char *)buffer_text(&pack->input) + pack->taken;
}

static size_t unread_size(const struct pack *pack)
{
    return pack->input.size - pack->taken;
}

static void take(struct pack *pack, size_t size)
{
    pack->taken += size;
    pack->read += size;
}

static void put(struct pack *pack, const void *bytes, size_t size)
{
    buffer_add(&pack->output, bytes, size);
    EVP_DigestUpdate(pack->checksum, bytes, size);
    pack->written += size;
}

static void put_entry(struct pack *pack, const struct pack_entry *entry)
{
    unsigned char header[PACK_LONGEST_ENTRY];

    put(pack, header, pack_write_entry(header, entry));
}

/* Each is different, since a pack must not hold an object twice. */
static void put_placeholder(struct pack *pack)
{
    unsigned char text[64], compressed[128];
    uLongf size = sizeof compressed;
    int length = snprintf((char *)text, sizeof text, "itz-deployer left out the entry at %zu\n", pack->entry_at);

    compress(compressed, &size, text, (uLong)length);
    put_entry(pack, &(struct pack_entry){.type = GIT_OBJECT_BLOB, .size = (uint64_t)length});
    put(pack, compressed, size);
    pack->has_omissions = true;
}

static int compare_places(const void *a, const void *b)
{
    uint32_t first = ((const struct place *)a)->was, second = ((const struct place *)b)->was;

    return (first > second) - (first < second);
}

static const struct place *place_of_base(const struct pack *pack)
{
    if (pack->entry.distance > pack->entry_at || !pack->places.size)
        return NULL;
    struct place key = {.was = (uint32_t)(pack->entry_at - pack->entry.distance)};
    return bsearch(&key, pack->places.data, entries_seen(pack), sizeof key, compare_places);
}

static bool count_unpacked(struct pack *pack, uint64_t size)
{
    if (size > repo_limits.unpacked_bytes - pack->unpacked)
        return fail(&pack->intake->failure, "TooLarge", "the repository unpacks to more than %zu MiB",
                    repo_limits.unpacked_bytes / MIB);
    pack->unpacked += size;
    return true;
}

/* Keeps the entry or leaves it out. */
static bool decide(struct pack *pack, bool may_stay)
{
    struct pack_entry entry = pack->entry;

    pack->keeping = may_stay;
    if (entry.type == GIT_OBJECT_OFS_DELTA) {
        const struct place *base = place_of_base(pack);

        if (!base)
            return malformed(pack);
        pack->keeping &= base->is != 0;
        entry.distance = pack->written - base->is;
    }
    struct place place = {(uint32_t)pack->entry_at, pack->keeping ? (uint32_t)pack->written : 0};
    buffer_add(&pack->places, &place, sizeof place);
    if (pack->keeping) {
        put_entry(pack, &entry);
        put(pack, buffer_text(&pack->held), pack->held.size);
    } else {
        put_placeholder(pack);
    }
    buffer_clear(&pack->held);
    pack->stage = CONTENT;
    return true;
}

static bool decide_on_delta(struct pack *pack)
{
    uint64_t base, result, largest = pack->entry.size; /* that the indexer would hold in one piece */

    if (!pack_read_delta_sizes(&base, &result, pack->preamble, pack->inflater.total_out))
        return malformed(pack);
    largest = base > largest ? base : largest;
    largest = result > largest ? result : largest;
    bool fits = largest <= REPO_LARGEST_FILE;
    bool in_doubt = pack->entry.type == GIT_OBJECT_REF_DELTA && doubts_may_be_missing(&pack->doubts, base);

    if (!decide(pack, fits && !in_doubt))
        return false;
    if (!pack->keeping) {
        doubts_note_missing(&pack->doubts, result);
        if ((pack->setting_aside = fits && in_doubt && doubts_set_aside(&pack->doubts, &pack->entry)))
            buffer_add(&pack->doubts.deltas, pack->preamble, pack->inflater.total_out);
        return true;
    }
    if (largest > pack->largest_delta)
        pack->largest_delta = largest;
    return count_unpacked(pack, result);
}

/* Each stage returns false if it has failed, or needs more input. */
static bool read_header(struct pack *pack)
{
    if (unread_size(pack) < PACK_HEADER_SIZE)
        return false;
    if (!pack_read_header(&pack->objects, unread(pack)))
        return malformed(pack);
    if (pack->objects > repo_limits.objects)
        return fail(&pack->intake->failure, "TooLarge", "the repository has more than %zu objects",
                    repo_limits.objects);
    put(pack, unread(pack), PACK_HEADER_SIZE);
    take(pack, PACK_HEADER_SIZE);
    pack->stage = pack->objects ? ENTRY : TRAILER;
    return true;
}

static bool read_entry(struct pack *pack)
{
    const struct pack_entry *entry = &pack->entry;
    size_t size = pack_read_entry(&pack->entry, unread(pack), unread_size(pack));

    if (!size)
        return unread_size(pack) >= PACK_LONGEST_ENTRY && malformed(pack);
    pack->entry_at = pack->read;
    take(pack, size);
    inflateReset(&pack->inflater);
    pack->stage = PREAMBLE;
    pack->setting_aside = false;
    if (!count_unpacked(pack, entry->size))
        return false;
    if (entry->type == GIT_OBJECT_OFS_DELTA || entry->type == GIT_OBJECT_REF_DELTA)
        return true;
    if (entry->type != GIT_OBJECT_BLOB && entry->size > REPO_LARGEST_FILE)
        return fail(&pack->intake->failure, "TooLarge", "the repository has a %s larger than %zu MiB",
                    git_object_type2string(entry->type), REPO_LARGEST_FILE / MIB);
    return decide(pack, entry->size <= REPO_LARGEST_FILE);
}

/* Only inflating finds where an entry ends. */
static bool read_content(struct pack *pack)
{
    z_stream *inflater = &pack->inflater;
    unsigned char inflated[32 * KIB];
    bool undecided = pack->stage == PREAMBLE;

    inflater->next_in = (Bytef *)unread(pack);
    inflater->avail_in = (uInt)unread_size(pack);
    inflater->next_out = undecided ? pack->preamble + inflater->total_out : inflated;
    inflater->avail_out = (uInt)(undecided ? sizeof pack->preamble - inflater->total_out : sizeof inflated);
    int code = inflate(inflater, Z_NO_FLUSH);
    size_t used = unread_size(pack) - inflater->avail_in;
    bool ended = code == Z_STREAM_END, filled = !inflater->avail_out;

    inflater->next_out = NULL;
    if (code == Z_BUF_ERROR)
        return false;
    if (undecided)
        buffer_add(&pack->held, unread(pack), used);
    else if (pack->keeping)
        put(pack, unread(pack), used);
    else if (pack->setting_aside)
        buffer_add(&pack->doubts.deltas, inflated, sizeof inflated - inflater->avail_out);
    take(pack, used);
    if (pack->held.overflowed || inflater->total_out > pack->entry.size ||
        (ended ? inflater->total_out < pack->entry.size : code != Z_OK))
        return malformed(pack);
    if (undecided && (ended || filled) && !decide_on_delta(pack))
        return false;
    if (ended)
        pack->stage = entries_seen(pack) < pack->objects ? ENTRY : TRAILER;
    return true;
}

static bool advance(struct pack *pack)
{
    switch (pack->stage) {
    case HEADER:
        return read_header(pack);
    case ENTRY:
        return read_entry(pack);
    case TRAILER:
        return unread_size(pack) > GIT_OID_RAWSZ && malformed(pack);
    default:
        return read_content(pack);
    }
}

static int flush(struct pack *pack, git_indexer_progress *progress)
{
    int code = git_indexer_append(pack->indexer, buffer_text(&pack->output), pack->output.size, progress);

    buffer_clear(&pack->output);
    return code;
}

static int pack_append(git_odb_writepack *parent, const void *bytes, size_t size, git_indexer_progress *progress)
{
    struct pack *pack = (struct pack *)parent;

    buffer_add(&pack->input, bytes, size);
    while (!failed(&pack->intake->failure) && advance(pack))
        continue;
    buffer_drop_front(&pack->input, pack->taken);
    pack->taken = 0;
    if (failed(&pack->intake->failure) || !claim_shares(pack))
        return GIT_EUSER;
    return pack->output.size >= BATCH_SIZE ? flush(pack, progress) : 0;
}

/*
 * While it builds deltas, the indexer keeps mapped all of the pack that it has touched, whatever libgit2's limit on
 * that is. It lets go before each append, even one of nothing that claims that no object is left to read.
 */
static int on_indexed(const git_indexer_progress *progress, void *argument)
{
    struct pack *pack = argument;

    if (progress->indexed_deltas && (pack->mapped += LEAST_MAPPED_PER_DELTA + pack->largest_delta) >= MAPPED_AT_MOST) {
        pack->mapped = 0;
        git_indexer_append(pack->indexer, "", 0, &(git_indexer_progress){.indexed_objects = pack->objects});
    }
    return pack->on_progress ? pack->on_progress(progress, pack->progress_payload) : 0;
}

static char *omissions_path(git_repository *repository)
{
    return mem_format("%s" OMISSIONS, git_repository_path(repository));
}

bool pack_has_omissions(git_repository *repository)
{
    char *path = omissions_path(repository);
    bool marked = access(path, F_OK) == 0;

    free(path);
    return marked;
}

static int mark_omissions(git_repository *repository)
{
    char *path = omissions_path(repository);
    int code = pack_has_omissions(repository) ? 0 : mkdir(path, 0700);

    if (code < 0)
        git_error_set_str(GIT_ERROR_OS, "cannot write to the Git cache");
    free(path);
    return code;
}

/* The server's checksum adds nothing: zlib checks each entry, and an object is only ever found by its own hash. */
static int pack_commit(git_odb_writepack *parent, git_indexer_progress *progress)
{
    struct pack *pack = (struct pack *)parent;
    git_repository *repository = ((struct guard *)parent->backend)->repository;
    unsigned char checksum[GIT_OID_RAWSZ];

    if (pack->stage != TRAILER || unread_size(pack) != sizeof checksum) {
        malformed(pack);
        return GIT_EUSER;
    }
    EVP_DigestFinal_ex(pack->checksum, checksum, NULL);
    buffer_add(&pack->output, checksum, sizeof checksum);
    int code = flush(pack, progress);
    if (code == 0 && pack->has_omissions)
        code = mark_omissions(repository);
    if (code == 0)
        code = git_indexer_commit(pack->indexer, progress);
    if (code < 0)
        return code;
    pack->intake->stored += pack->written + (size_t)pack->objects * INDEX_BYTES_PER_OBJECT;
    return doubts_settle(&pack->doubts, repository, &pack->intake->stored, &pack->intake->failure);
}

static void pack_free(git_odb_writepack *parent)
{
    struct pack *pack = (struct pack *)parent;

    git_indexer_free(pack->indexer);
    memory_in_use -= pack->memory_share;
    disk_in_use -= pack->disk_share;
    inflateEnd(&pack->inflater);
    EVP_MD_CTX_free(pack->checksum);
    buffer_clear(&pack->input);
    buffer_clear(&pack->output);
    buffer_clear(&pack->places);
    buffer_clear(&pack->held);
    doubts_clear(&pack->doubts);
    free(pack);
}

/* After a failure here libgit2 would try its own backend, so the indexer's failure is left for `append` to report. */
static int pack_new(git_odb_writepack **out, git_odb_backend *backend, git_odb *database,
                    git_indexer_progress_cb on_progress, void *payload)
{
    const struct guard *guard = (struct guard *)backend;
    struct pack *pack = mem_zeroed(sizeof *pack);
    char *folder = mem_format("%sobjects/pack", git_repository_path(guard->repository));
    git_indexer_options options = {GIT_INDEXER_OPTIONS_VERSION, .progress_cb = on_indexed, .progress_cb_payload = pack};

    *pack = (struct pack){.parent = {backend, pack_append, pack_commit, pack_free},
                          .intake = guard->intake,
                          .on_progress = on_progress,
                          .progress_payload = payload,
                          .checksum = EVP_MD_CTX_new(),
                          .held.limit = LONGEST_PREAMBLE};
    EVP_DigestInit_ex(pack->checksum, EVP_sha1(), NULL);
    inflateInit(&pack->inflater);
    if (git_indexer_new(&pack->indexer, folder, 0, database, &options) < 0)
        fail_retryable(&pack->intake->failure, "Unavailable", "%s", git_error_last()->message);
    free(folder);
    *out = &pack->parent;
    return 0;
}

static void guard_free(git_odb_backend *guard)
{
    free(guard);
}

int pack_guard(git_repository *repository, struct pack_intake *intake)
{
    struct guard *guard = mem_zeroed(sizeof *guard);
    git_odb *database = NULL;

    *guard = (struct guard){{GIT_ODB_BACKEND_VERSION, .writepack = pack_new, .free = guard_free}, repository, intake};
    int code = git_repository_odb(&database, repository);
    if (code == 0)
        code = git_odb_add_backend(database, &guard->parent, FIRST_PRIORITY);
    if (code < 0)
        free(guard);
    git_odb_free(database);
    return code;
}
