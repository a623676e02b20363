#include "cache.h"

#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "deployer/file.h"
#include "deployer/loop.h"
#include "deployer/metrics.h"
#include "deployer/worker.h"
#include "store.h"

#define FOLDER_PREFIX "itz-deployer-git-"
#define MOST_FLIGHTS 64
#define SETBACK_MEMORY 900.0

struct setback {
    struct failure failure;
    double at;
};

struct job {
    struct repo *repo;
    struct repo_remote remote;
    char *id, *ref;
    struct map refs;
    struct store_fetch fetch;
    struct failure failure;
};

static const struct metric OPERATIONS = {.name = "itz_deployer_git_operations_total",
                                         .help = "Listings and fetches of Git repositories, by result."};

struct repo_limits repo_limits = {
    .listing_bytes = 32 * MIB,
    .pack_bytes = 1024 * MIB,
    .objects = 1000000,
    .unpacked_bytes = 8192 * MIB,
    .fetching_memory = 192 * MIB,
    .fetching_bytes = 2048 * MIB,
    .cached_repos = 256,
    .cached_bytes = 1024 * MIB,
    .cached_refs = 250000,
};

static struct map repos;
static struct list by_recency;
static size_t stored_bytes, listed_refs;
static unsigned flights, folders_made;
static char *root;
static int root_lock = -1;

static void add_digest(struct buffer *out, const char *text)
{
    char digest[SHA256_HEX_SIZE] = "-";

    if (text)
        text_sha256(digest, text, strlen(text));
    buffer_add_string(out, digest);
}

/* Each field can change what a server answers, or which server is believed. */
static void name_repo(char key[SHA256_HEX_SIZE], const struct repo_remote *remote)
{
    const char *fields[] = {remote->url, remote->username, remote->password, remote->ca, remote->proxy};
    struct buffer digests = {0};

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        add_digest(&digests, fields[i]);
    text_sha256(key, digests.data, digests.size);
    buffer_clear(&digests);
}

struct repo_remote remote_copy(const struct repo_remote *remote)
{
    return (struct repo_remote){mem_string(remote->url), mem_string(remote->username), mem_string(remote->password),
                                mem_string(remote->ca),  mem_string(remote->proxy),    remote->timeout};
}

void remote_clear(struct repo_remote *remote)
{
    const char *strings[] = {remote->url, remote->username, remote->password, remote->ca, remote->proxy};

    for (size_t i = 0; i < COUNT_OF(strings); i++)
        free((char *)strings[i]);
}

static int lock_folder(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) == 0)
        return folder;
    close(folder);
    return -1;
}

/* A process that was killed leaves its folder, but not its lock. */
static void remove_abandoned(const char *parent)
{
    char *pattern = mem_format("%s/" FOLDER_PREFIX "??????", parent);
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int lock = lock_folder(found.gl_pathv[i]);

        if (lock >= 0) {
            file_remove_tree(found.gl_pathv[i]);
            close(lock);
        }
    }
    globfree(&found);
    free(pattern);
}

static bool make_root(struct failure *failure)
{
    const char *parent = getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir;

    remove_abandoned(parent);
    root = mem_format("%s/" FOLDER_PREFIX "XXXXXX", parent);
    if (mkdtemp(root) && (root_lock = lock_folder(root)) >= 0)
        return true;
    fail_retryable(failure, "Unavailable", "cannot make the Git cache in %s: %m", parent);
    mem_replace(&root, NULL);
    return false;
}

static void remove_folder(void *path, const atomic_bool *stopping)
{
    (void)stopping;
    file_remove_tree(path);
}

static void drop_folder(struct repo *repo)
{
    if (repo->folder)
        worker_start(remove_folder, free, repo->folder);
    stored_bytes -= repo->stored_bytes;
    repo->stored_bytes = 0;
    repo->folder = NULL;
    repo->damaged = false;
}

/* Takes over `refs`. */
static void replace_refs(struct repo *repo, struct map refs)
{
    listed_refs += refs.count - repo->refs.count;
    map_clear(&repo->refs, free);
    repo->refs = refs;
}

static void free_repo(void *argument)
{
    struct repo *repo = argument;

    list_remove(&repo->recency);
    replace_refs(repo, (struct map){0});
    map_clear(&repo->commits, free);
    map_clear(&repo->setbacks, free);
    reader_free(repo->reader);
    free(repo->folder);
    free(repo);
}

/* The least recently used go first, and none that is in use. */
static void evict(size_t most_repos)
{
    LIST_EACH (link, &by_recency) {
        struct repo *repo = link->owner;

        if (repos.count <= most_repos && stored_bytes <= repo_limits.cached_bytes &&
            listed_refs <= repo_limits.cached_refs)
            break;
        if (!repo->users) {
            drop_folder(repo);
            free_repo(map_remove(&repos, repo->key));
        }
    }
}

struct repo *repo_acquire(const struct repo_remote *remote)
{
    char key[SHA256_HEX_SIZE];

    name_repo(key, remote);
    struct repo *repo = map_get(&repos, key);
    if (!repo) {
        map_put(&repos, key, repo = mem_zeroed(sizeof *repo));
        memcpy(repo->key, key, sizeof key);
        repo->listed_at = -INFINITY;
        repo->reader = reader_new();
    }
    repo->users++;
    list_append(&by_recency, &repo->recency, repo);
    evict(repo_limits.cached_repos);
    return repo;
}

void repo_release(struct repo *repo)
{
    repo->users--;
}

void repo_mark_damaged(struct repo *repo)
{
    repo->damaged = true;
    map_clear(&repo->commits, free);
}

const struct failure *repo_setback(const struct repo *repo, const char *id, double since)
{
    const struct setback *setback = map_get(&repo->setbacks, id ? id : "");

    return setback && setback->at >= since ? &setback->failure : NULL;
}

static void note_setback(struct job *job)
{
    struct map *setbacks = &job->repo->setbacks;
    struct setback *setback = mem_zeroed(sizeof *setback);

    MAP_EACH (old, setbacks)
        if (((struct setback *)old->value)->at < clock_steady() - SETBACK_MEMORY)
            free(map_remove(setbacks, old->key));
    *setback = (struct setback){job->failure, clock_steady()};
    free(map_put(setbacks, job->id ? job->id : "", setback));
}

static void run_job(void *argument, const atomic_bool *stopping)
{
    struct job *job = argument;

    if (job->id)
        store_fetch(&job->fetch, &job->remote, stopping, &job->failure);
    else
        store_list_refs(&job->refs, &job->remote, stopping, &job->failure);
}

static void keep_result(struct job *job)
{
    struct repo *repo = job->repo;

    repo->stored_bytes += job->fetch.stored;
    stored_bytes += job->fetch.stored;
    if (job->fetch.moved) {
        replace_refs(repo, (struct map){0});
        repo->listed_at = -INFINITY;
    }
    if (failed(&job->failure)) {
        note_setback(job);
        if (job->fetch.suspect)
            repo_mark_damaged(repo);
    } else if (job->id) {
        free(map_put(&repo->commits, job->id, mem_string(job->fetch.commit)));
        free(map_put(&repo->commits, job->fetch.commit, mem_string(job->fetch.commit)));
    } else {
        replace_refs(repo, job->refs);
        job->refs = (struct map){0};
        repo->listed_at = repo->flight.started_at;
    }
}

static void finish_job(void *argument)
{
    struct job *job = argument;

    METRIC(&OPERATIONS, 1, "operation", job->id ? "fetch" : "list", "result",
           failed(&job->failure) ? job->failure.kind : "Success");
    keep_result(job);
    evict(job->fetch.no_room ? 0 : repo_limits.cached_repos);
    flights--;
    flight_land(&job->repo->flight);
    repo_release(job->repo);
    remote_clear(&job->remote);
    map_clear(&job->refs, free);
    free(job->id);
    free(job->ref);
    free(job);
}

bool repo_fly(struct repo *repo, const struct repo_remote *remote, const char *id, const char *ref,
              struct failure *failure)
{
    if (flights >= MOST_FLIGHTS)
        return fail_retryable(failure, "Busy", "%d other repositories are being read", MOST_FLIGHTS);
    if (id && !root && !make_root(failure))
        return false;
    if (id) /* libgit2 would hand the fetch the packs as the reader has mapped them, though they may have changed */
        reader_rest(repo->reader);
    if (id && (repo->damaged || repo->stored_bytes > repo_limits.cached_bytes)) {
        repo_mark_damaged(repo);
        drop_folder(repo);
    }
    if (id && !repo->folder)
        repo->folder = mem_format("%s/%u", root, ++folders_made);

    struct job *job = mem_zeroed(sizeof *job);
    *job = (struct job){.repo = repo, .remote = remote_copy(remote), .id = mem_string(id), .ref = mem_string(ref)};
    job->fetch = (struct store_fetch){.folder = repo->folder, .id = job->id, .ref = job->ref};
    repo->users++;
    flights++;
    flight_start(&repo->flight);
    worker_start(run_job, finish_job, job);
    return true;
}

void repos_open(void)
{
    store_open();
}

void repos_close(void)
{
    map_clear(&repos, free_repo);
    stored_bytes = 0;
    if (root) {
        file_remove_tree(root);
        close(root_lock);
        mem_replace(&root, NULL);
    }
    store_close();
}
