/* One question: find the revision in a listing, see that its commit is stored, then read from it. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "cache.h"
#include "deployer/loop.h"
#include "deployer/worker.h"
#include "store.h"

#define SHARED_LISTING_AGE 60.0
#define SHORTEST_ID 7

struct repo_query {
    enum repo_verb verb;
    struct repo_remote remote;
    char *revision, *path;
    bool fresh;
    size_t largest_now;
    const struct asker *asker;

    struct repo *repo;
    char id[COMMIT_ID_SIZE]; /* what the revision stands for, once known */
    struct flight_wait wait;
    char *reading_from; /* a folder, while a worker has the query */
    bool abandoned, healed;
    struct repo_answer answer;
    struct timer *notice;
};

static void advance(struct repo_query *query);

static void finish(struct repo_query *query)
{
    timer_start(query->notice, 0);
}

static bool is_id(const char *text, size_t shortest)
{
    size_t size = strspn(text, "0123456789abcdefABCDEF");

    return !text[size] && size >= shortest && size < COMMIT_ID_SIZE;
}

static void set_id(struct repo_query *query, const char *id)
{
    for (size_t i = 0; i <= strlen(id); i++)
        query->id[i] = (char)tolower((unsigned char)id[i]);
}

/* The full name that a revision stands for, which the caller frees; or NULL. */
static char *match_ref(const struct map *refs, const char *revision)
{
    static const char *const prefixes[] = {"", "refs/tags/", "refs/heads/"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char *name = mem_format("%s%s", prefixes[i], revision);

        if (map_get(refs, name))
            return name;
        free(name);
    }
    return NULL;
}

static const char *ref_with_commit(const struct map *refs, const char *id)
{
    MAP_EACH (ref, refs)
        if (text_equal(ref->value, id))
            return ref->key;
    return NULL;
}

/* A listing that began after the asker asked always serves. An older one serves for a while, if `may_be_older`. */
static bool listing_serves(const struct repo_query *query, bool may_be_older)
{
    double listed_at = query->repo->listed_at;

    return listed_at >= query->asker->asked_at ||
           (may_be_older && !query->fresh && clock_steady() - listed_at <= SHARED_LISTING_AGE);
}

/* False if that takes a newer listing. */
static bool settle_from_listing(struct repo_query *query)
{
    const struct repo *repo = query->repo;
    bool whole_id = is_id(query->revision, COMMIT_ID_SIZE - 1);
    char *ref = whole_id ? NULL : match_ref(&repo->refs, query->revision);
    bool stays_put = whole_id || (ref && text_starts_with(ref, "refs/tags/"));

    if (!listing_serves(query, stays_put)) {
        free(ref);
        return false;
    }
    query->answer.ref = ref;
    if (ref || is_id(query->revision, SHORTEST_ID))
        set_id(query, ref ? map_get(&repo->refs, ref) : query->revision);
    else
        fail(&query->answer.failure, "NoSuchRef", "there is no tag, branch or commit \"%s\"", query->revision);
    return true;
}

static void resume(void *argument, bool landed)
{
    struct repo_query *query = argument;

    if (landed) {
        advance(query);
    } else {
        fail_retryable(&query->answer.failure, "InProgress", "the repository is being fetched");
        finish(query);
    }
}

/* Waits for a listing, or with an id for a fetch. Whatever is under way already has to land first. */
static void await_flight(struct repo_query *query, const char *id)
{
    struct repo *repo = query->repo;
    const struct failure *setback = repo_setback(repo, id, query->asker->asked_at);
    const char *ref = !id || query->answer.ref ? query->answer.ref : ref_with_commit(&repo->refs, id);

    if (setback)
        query->answer.failure = *setback;
    else if (!repo->flight.active)
        repo_fly(repo, &query->remote, id, ref, &query->answer.failure);
    if (failed(&query->answer.failure))
        finish(query);
    else
        flight_wait(&query->wait, &repo->flight, query->asker, resume, query);
}

static void run_read(void *argument, const atomic_bool *stopping)
{
    struct repo_query *query = argument;

    (void)stopping;
    store_read(&query->answer, query->repo->reader, query->reading_from, query->path, query->verb, query->largest_now);
}

static void finish_read(void *argument)
{
    struct repo_query *query = argument;
    bool damaged = failure_is(&query->answer.failure, "Damaged");

    reader_release(query->repo->reader);
    if (damaged && text_equal(query->reading_from, query->repo->folder))
        repo_mark_damaged(query->repo);
    mem_replace(&query->reading_from, NULL);
    if (query->abandoned) {
        repo_query_free(query);
    } else if (damaged && !query->healed) {
        query->healed = true;
        query->answer.failure = (struct failure){0};
        advance(query);
    } else {
        finish(query);
    }
}

static void list_refs(struct repo_query *query, const char *prefix)
{
    if (!listing_serves(query, true)) {
        await_flight(query, NULL);
        return;
    }
    MAP_EACH (ref, &query->repo->refs)
        if (text_starts_with(ref->key, prefix))
            map_put(&query->answer.refs, ref->key + strlen(prefix), mem_string(ref->value));
    finish(query);
}

static void advance(struct repo_query *query)
{
    if (query->verb == REPO_TAGS || query->verb == REPO_BRANCHES) {
        list_refs(query, query->verb == REPO_TAGS ? "refs/tags/" : "refs/heads/");
        return;
    }
    if (!*query->id && !settle_from_listing(query)) {
        await_flight(query, NULL);
        return;
    }
    const char *commit = map_get(&query->repo->commits, query->id);
    if (commit)
        snprintf(query->answer.commit, sizeof query->answer.commit, "%s", commit);
    if (failed(&query->answer.failure) || (commit && query->verb == REPO_RESOLVE)) {
        finish(query);
    } else if (!commit) {
        await_flight(query, query->id);
    } else {
        query->reading_from = mem_string(query->repo->folder);
        reader_retain(query->repo->reader);
        worker_start(run_read, finish_read, query);
    }
}

struct repo_query *repo_ask(const struct repo_question *question, void (*done)(void *), void *argument)
{
    struct repo_query *query = mem_zeroed(sizeof *query);
    const char *url = question->remote.url;

    *query = (struct repo_query){.verb = question->verb,
                                 .revision = mem_string(question->revision),
                                 .path = mem_string(question->path),
                                 .fresh = question->fresh,
                                 .largest_now = question->largest_now,
                                 .asker = question->asker,
                                 .remote = remote_copy(&question->remote),
                                 .repo = repo_acquire(&question->remote),
                                 .notice = timer_new(done, argument)};
    if (!text_starts_with(url, "https://") && !text_starts_with(url, "http://")) {
        fail(&query->answer.failure, "Invalid", "a repository's URL must start with https:// or http://");
        finish(query);
        return query;
    }
    /* Reading at a commit that is stored takes no new listing, however old the last one. */
    if (query->path && is_id(query->revision, COMMIT_ID_SIZE - 1) && map_get(&query->repo->commits, query->revision))
        set_id(query, query->revision);
    advance(query);
    return query;
}

const struct repo_answer *repo_answer(const struct repo_query *query)
{
    return &query->answer;
}

void repo_query_go_on(struct repo_query *query)
{
    query->largest_now = query->answer.put_off = 0;
    advance(query);
}

void repo_query_free(struct repo_query *query)
{
    if ((query->abandoned = query->reading_from != NULL))
        return;
    flight_wait_cancel(&query->wait);
    timer_free(query->notice);
    repo_release(query->repo);
    remote_clear(&query->remote);
    buffer_clear(&query->answer.content);
    buffer_clear(&query->answer.submodule.path);
    buffer_clear(&query->answer.submodule.rest);
    map_clear(&query->answer.entries, NULL);
    map_clear(&query->answer.refs, free);
    free(query->answer.ref);
    free(query->revision);
    free(query->path);
    free(query);
}
