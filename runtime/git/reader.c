#include "reader.h"

#include <dirent.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "deployer/list.h"
#include "deployer/loop.h"
#include "deployer/repo.h"
#include "deployer/text.h"

#define IDLE_SECONDS 0.5
#define MOST_IDLE 16
#define MOST_TREES 128
#define MOST_ENTRIES 100000 /* in the trees together, at about 100 bytes each */

struct reader {
    unsigned users;
    struct link idle;
    struct timer *expiry;

    pthread_mutex_t turn; /* guards the rest, while there are users */
    git_repository *repository;
    struct buffer packs;         /* as they were when it was opened */
    git_tree *trees[MOST_TREES]; /* the one used last comes first */
    size_t tree_count, entry_count;
};

atomic_size_t repo_loads;

static struct list idle_readers;

static void drop_oldest_tree(struct reader *reader)
{
    git_tree *tree = reader->trees[--reader->tree_count];

    reader->entry_count -= git_tree_entrycount(tree);
    git_tree_free(tree);
}

static void close_repository(struct reader *reader)
{
    while (reader->tree_count)
        drop_oldest_tree(reader);
    git_repository_free(reader->repository);
    reader->repository = NULL;
    buffer_clear(&reader->packs);
}

static void expire(void *argument)
{
    struct reader *reader = argument;

    list_remove(&reader->idle);
    close_repository(reader);
}

struct reader *reader_new(void)
{
    struct reader *reader = mem_zeroed(sizeof *reader);

    reader->expiry = timer_new(expire, reader);
    pthread_mutex_init(&reader->turn, NULL);
    return reader;
}

void reader_retain(struct reader *reader)
{
    reader->users++;
    list_remove(&reader->idle);
    timer_stop(reader->expiry);
}

void reader_release(struct reader *reader)
{
    size_t idle_count = 0;

    if (--reader->users)
        return;
    list_append(&idle_readers, &reader->idle, reader);
    timer_start(reader->expiry, IDLE_SECONDS);
    LIST_EACH (link, &idle_readers)
        idle_count++;
    if (idle_count > MOST_IDLE)
        expire(list_first(&idle_readers));
}

void reader_rest(struct reader *reader)
{
    if (!reader->users)
        expire(reader);
}

void reader_free(struct reader *reader)
{
    expire(reader);
    timer_free(reader->expiry);
    pthread_mutex_destroy(&reader->turn);
    free(reader);
}

/* libgit2 maps packs into memory, where reading one that has since been cut short would end the process. */
static void describe_packs(struct buffer *out, const char *folder)
{
    buffer_add_format(out, "%s/objects/pack", folder);
    DIR *packs = opendir(buffer_text(out));
    struct stat file;

    for (struct dirent *entry; packs && (entry = readdir(packs));)
        if (text_starts_with(entry->d_name, "pack-") && fstatat(dirfd(packs), entry->d_name, &file, 0) == 0)
            buffer_add_format(out, " %ju %jd %jd.%ld", (uintmax_t)file.st_ino, (intmax_t)file.st_size,
                              (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    if (packs)
        closedir(packs);
}

git_repository *reader_enter(struct reader *reader, const char *folder)
{
    struct buffer packs = {0};

    pthread_mutex_lock(&reader->turn);
    describe_packs(&packs, folder);
    if (reader->repository && text_equal(buffer_text(&packs), buffer_text(&reader->packs))) {
        buffer_clear(&packs);
        return reader->repository;
    }
    close_repository(reader);
    reader->packs = packs;
    repo_loads++;
    return git_repository_open_bare(&reader->repository, folder) == 0 ? reader->repository : NULL;
}

const git_tree *reader_tree(struct reader *reader, const git_oid *id)
{
    git_tree *tree = NULL;
    size_t at = 0;

    while (at < reader->tree_count && !git_oid_equal(git_tree_id(reader->trees[at]), id))
        at++;
    if (at < reader->tree_count) {
        tree = reader->trees[at];
    } else {
        repo_loads++;
        if (git_tree_lookup(&tree, reader->repository, id) < 0)
            return NULL;
        reader->entry_count += git_tree_entrycount(tree);
        while (reader->tree_count == MOST_TREES || (reader->tree_count && reader->entry_count > MOST_ENTRIES))
            drop_oldest_tree(reader);
        at = reader->tree_count++;
    }
    for (; at > 0; at--)
        reader->trees[at] = reader->trees[at - 1];
    return reader->trees[0] = tree;
}

void reader_leave(struct reader *reader)
{
    pthread_mutex_unlock(&reader->turn);
}
