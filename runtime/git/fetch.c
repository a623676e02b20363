#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "deployer/file.h"
#include "deployer/loop.h"
#include "store.h"
#include "transport.h"

#define FETCH_DEADLINE 600.0
#define LEAST_ROOM MIB
#define PEELED "^{}"

void store_open(void)
{
    git_libgit2_init();
    git_libgit2_opts(GIT_OPT_SET_CACHE_MAX_SIZE, (ssize_t)(2 * MIB));
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_SIZE, 1 * MIB);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_MAPPED_LIMIT, 8 * MIB);
    for (int level = GIT_CONFIG_LEVEL_PROGRAMDATA; level <= GIT_CONFIG_LEVEL_GLOBAL; level++)
        git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, ""); /* the machine's Git settings are not ours */
}

void store_close(void)
{
    git_libgit2_shutdown();
}

/* The transport knows more than libgit2 passes on. */
static bool fail_session(struct failure *failure, const struct session *session)
{
    const git_error *error = git_error_last();

    if (failed(&session->failure) || failed(&session->intake.failure)) {
        *failure = failed(&session->failure) ? session->failure : session->intake.failure;
        return false;
    }
    return fail_retryable(failure, "Unavailable", "%s", error ? error->message : "Git failed");
}

/* With no repository it can only list. libgit2 leaks whenever it looks for insteadOf settings, and we have none. */
static int make_remote(git_remote **out, git_repository *repository, const char *url)
{
    git_remote_create_options options;

    git_remote_create_options_init(&options, GIT_REMOTE_CREATE_OPTIONS_VERSION);
    options.repository = repository;
    options.flags = GIT_REMOTE_CREATE_SKIP_INSTEADOF;
    return git_remote_create_with_opts(out, url, &options);
}

static void add_ref(struct map *refs, const git_remote_head *head)
{
    const char *peeled = strstr(head->name, PEELED); /* it follows the tag, and so replaces it */
    char *name = mem_copy(head->name, peeled ? (size_t)(peeled - head->name) : strlen(head->name));

    free(map_put(refs, name, mem_string(git_oid_tostr_s(&head->oid))));
    free(name);
}

bool store_list_refs(struct map *refs, const struct repo_remote *remote, const atomic_bool *stopping,
                     struct failure *failure)
{
    struct session session = {.remote = remote,
                              .stopping = stopping,
                              .allowed = remote->timeout,
                              .deadline = clock_steady() + remote->timeout};
    git_remote_callbacks callbacks;
    git_remote *connection = NULL;
    const git_remote_head **heads;
    size_t count = 0;

    session_callbacks(&callbacks, &session);
    bool listed = (make_remote(&connection, NULL, remote->url) == 0 &&
                   git_remote_connect(connection, GIT_DIRECTION_FETCH, &callbacks, NULL, NULL) == 0 &&
                   git_remote_ls(&heads, &count, connection) == 0) ||
                  fail_session(failure, &session);
    for (size_t i = 0; i < count; i++)
        add_ref(refs, heads[i]);
    git_remote_free(connection);
    session_clear(&session);
    return listed;
}

/* Returns a libgit2 code. */
static int find_commit(struct store_fetch *fetch, git_repository *repository)
{
    git_object *object = NULL, *commit = NULL;
    git_reference *kept = NULL;
    git_oid id;
    int code = git_oid_fromstrp(&id, fetch->id);

    if (code == 0)
        code = git_object_lookup_prefix(&object, repository, &id, strlen(fetch->id), GIT_OBJECT_ANY);
    if (code == 0)
        code = git_object_peel(&commit, object, GIT_OBJECT_COMMIT);
    if (code == 0) {
        char name[64];

        git_oid_tostr(fetch->commit, sizeof fetch->commit, git_object_id(commit));
        snprintf(name, sizeof name, "refs/kept/%s", fetch->commit); /* later fetches offer only what refs reach */
        code = git_reference_create(&kept, repository, name, git_object_id(commit), 1, NULL);
    }
    git_reference_free(kept);
    git_object_free(commit);
    git_object_free(object);
    return code;
}

static bool download(git_repository *repository, struct session *session, char **refspecs, size_t count,
                     struct failure *failure)
{
    git_fetch_options options;
    git_remote *connection = NULL;

    git_fetch_options_init(&options, GIT_FETCH_OPTIONS_VERSION);
    session_callbacks(&options.callbacks, session);
    options.download_tags = GIT_REMOTE_DOWNLOAD_TAGS_NONE;
    bool downloaded = (make_remote(&connection, repository, session->remote->url) == 0 &&
                       git_remote_download(connection, &(git_strarray){refspecs, count}, &options) == 0) ||
                      fail_session(failure, session);
    git_remote_free(connection);
    return downloaded;
}

static bool download_commit(struct store_fetch *fetch, const char *ref, git_repository *repository,
                            struct session *session, struct failure *failure)
{
    char *everything[] = {"refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"};
    char *wanted = (char *)(ref ? ref : fetch->id);
    struct failure refused = {0};

    if (ref)
        return download(repository, session, &wanted, 1, failure);
    /* Only some servers send a commit by its id. */
    if (strlen(wanted) == COMMIT_ID_SIZE - 1 && download(repository, session, &wanted, 1, &refused))
        return true;
    if (failure_is(&refused, "Timeout") || failure_is(&refused, "TooManyRequests") || refused.after > 0 ||
        failure_is(&refused, "TooLarge") || failed(&session->intake.failure)) {
        *failure = refused; /* asking for more would not help */
        return false;
    }
    session->failure = (struct failure){0};
    return download(repository, session, everything, COUNT_OF(everything), failure);
}

static bool explain_lookup(int code, const struct store_fetch *fetch, struct failure *failure)
{
    if (code == GIT_ENOTFOUND && fetch->ref)
        return fail_retryable(failure, "Unavailable", "%s moved during the fetch", fetch->ref);
    if (code == GIT_ENOTFOUND)
        return fail(failure, "NoSuchRef", "there is no tag, branch or commit \"%s\"", fetch->id);
    if (code == GIT_EAMBIGUOUS)
        return fail(failure, "NoSuchRef", "more than one object starts with \"%s\"", fetch->id);
    if (code == GIT_EPEEL || code == GIT_EINVALIDSPEC)
        return fail(failure, "NoSuchRef", "\"%s\" is not a commit", fetch->ref ? fetch->ref : fetch->id);
    return code == 0 || fail_retryable(failure, "Damaged", "the cached copy of the repository is damaged");
}

/* libgit2 keeps only the words of a system error, and not even those of some failed writes. */
static bool is_out_of_room(const char *folder, const struct failure *failure)
{
    struct statvfs disk;

    return strstr(failure->message, strerror(ENOSPC)) || strstr(failure->message, strerror(EDQUOT)) ||
           (statvfs(folder, &disk) == 0 && disk.f_bavail * disk.f_frsize < LEAST_ROOM);
}

static int open_folder(git_repository **repository, const char *folder)
{
    if (git_repository_open_bare(repository, folder) == 0)
        return 0;
    file_remove_tree(folder);
    return git_repository_init(repository, folder, true);
}

static bool obtain_commit(struct store_fetch *fetch, git_repository *repository, struct session *session,
                          struct failure *failure)
{
    int code = find_commit(fetch, repository);

    if (code == GIT_ENOTFOUND && download_commit(fetch, fetch->ref, repository, session, failure))
        code = find_commit(fetch, repository);
    fetch->moved = code == GIT_ENOTFOUND && fetch->ref && !failed(failure);
    if (fetch->moved && download_commit(fetch, NULL, repository, session, failure)) /* other refs may reach it */
        code = find_commit(fetch, repository);
    return !failed(failure) && explain_lookup(code, fetch, failure);
}

bool store_fetch(struct store_fetch *fetch, const struct repo_remote *remote, const atomic_bool *stopping,
                 struct failure *failure)
{
    struct session session = {
        .remote = remote, .stopping = stopping, .allowed = FETCH_DEADLINE, .deadline = clock_steady() + FETCH_DEADLINE};
    git_repository *repository = NULL;
    bool opened = open_folder(&repository, fetch->folder) == 0 && pack_guard(repository, &session.intake) == 0;
    bool found = opened ? obtain_commit(fetch, repository, &session, failure) : fail_session(failure, &session);

    git_repository_free(repository);
    session_clear(&session);
    fetch->stored = session.intake.stored;
    fetch->suspect = !found && failure->retryable && !failed(&session.failure) && !fetch->moved &&
                     !failure_is(failure, "Busy") && !failure_is(failure, "BadReply");
    fetch->no_room = fetch->suspect && is_out_of_room(fetch->folder, failure);
    if (fetch->no_room)
        fail_retryable(failure, "Unavailable", "the disk of the Git cache is full");
    return found;
}
