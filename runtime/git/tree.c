/* Files and folders at a commit. Symbolic links are followed as in a checkout, but never out of the repository. */
#include <git2.h>
#include <string.h>

#include "deployer/text.h"
#include "pack.h"
#include "store.h"

#define LONGEST_PATH (4 * KIB)
#define MOST_LINKS 8

struct walk {
    git_repository *repository;
    git_tree *root;
    const char *path;    /* as asked, for messages */
    struct buffer found; /* the path so far, free of links and dots */
    git_oid id;          /* of what is at that path */
    git_filemode_t mode;
    int links;
    struct failure *failure;
    struct repo_submodule *submodule;
};

static bool damaged(struct walk *walk)
{
    return fail_retryable(walk->failure, "Damaged", "the cached copy of the repository is damaged");
}

static bool read_blob(struct buffer *out, struct walk *walk, size_t limit)
{
    git_odb *database = NULL;
    git_blob *blob = NULL;
    git_object_t type;
    size_t size = 0;
    int code = git_repository_odb(&database, walk->repository);

    if (code == 0)
        code = git_odb_read_header(&size, &type, database, &walk->id);
    git_odb_free(database);
    if (code == GIT_ENOTFOUND && pack_has_omissions(walk->repository))
        return fail(walk->failure, "TooLarge", "%s is larger than %zu bytes, or stored as a change to a file that is",
                    walk->path, REPO_LARGEST_FILE);
    if (size > limit)
        return fail(walk->failure, "TooLarge", "%s is larger than %zu bytes", walk->path, limit);
    if (code < 0 || git_blob_lookup(&blob, walk->repository, &walk->id) < 0)
        return damaged(walk);
    buffer_add(out, git_blob_rawcontent(blob), (size_t)git_blob_rawsize(blob));
    git_blob_free(blob);
    return true;
}

static bool look_up(struct walk *walk)
{
    git_tree_entry *entry = NULL;
    int code = walk->found.size ? git_tree_entry_bypath(&entry, walk->root, walk->found.data) : 0;

    if (code == GIT_ENOTFOUND && git_error_last() && git_error_last()->klass == GIT_ERROR_TREE)
        return fail(walk->failure, "NoSuchFile", "%s does not exist", walk->path);
    if (code < 0)
        return damaged(walk);
    walk->id = *(entry ? git_tree_entry_id(entry) : git_tree_id(walk->root));
    walk->mode = entry ? git_tree_entry_filemode(entry) : GIT_FILEMODE_TREE;
    git_tree_entry_free(entry);
    if (walk->mode != GIT_FILEMODE_COMMIT)
        return true;
    buffer_add_string(&walk->submodule->path, walk->found.data);
    git_oid_tostr(walk->submodule->commit, sizeof walk->submodule->commit, &walk->id);
    return fail(walk->failure, "InSubmodule", "%s is in a submodule", walk->path);
}

static bool leaves_repository(struct walk *walk)
{
    return fail(walk->failure, "BadPath", "%s leads out of the repository", walk->path);
}

static bool go_up(struct walk *walk)
{
    if (!walk->found.size)
        return leaves_repository(walk);
    const char *slash = strrchr(walk->found.data, '/');
    walk->found.size = slash ? (size_t)(slash - walk->found.data) : 0;
    walk->found.data[walk->found.size] = '\0';
    return look_up(walk);
}

static bool follow(struct walk *walk, const char *path);

static bool follow_link(struct walk *walk)
{
    struct buffer target = {0};
    bool followed =
        (++walk->links <= MOST_LINKS || fail(walk->failure, "BadPath", "%s is a loop of links", walk->path)) &&
        read_blob(&target, walk, LONGEST_PATH) && (*buffer_text(&target) != '/' || leaves_repository(walk)) &&
        go_up(walk) && follow(walk, buffer_text(&target));

    buffer_clear(&target);
    return followed;
}

static bool go_down(struct walk *walk, const char *name, size_t size)
{
    buffer_add_string(&walk->found, walk->found.size ? "/" : "");
    buffer_add(&walk->found, name, size);
    return look_up(walk) && (walk->mode != GIT_FILEMODE_LINK || follow_link(walk));
}

static bool follow(struct walk *walk, const char *path)
{
    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        if (size == 1 && *path == '.')
            continue;
        if (size == 2 && text_starts_with(path, "..") ? go_up(walk) : go_down(walk, path, size))
            continue;
        if (walk->submodule->path.size) /* what is left of a link comes first, and then of the path that led to it */
            buffer_add_string(&walk->submodule->rest, path + size);
        return false;
    }
    return true;
}

static bool list_folder(struct map *entries, struct walk *walk)
{
    git_tree *tree = NULL;

    if (walk->mode != GIT_FILEMODE_TREE)
        return fail(walk->failure, "NotAFolder", "%s is not a folder", walk->path);
    if (git_tree_lookup(&tree, walk->repository, &walk->id) < 0)
        return damaged(walk);
    for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
        git_filemode_t mode = git_tree_entry_filemode(entry);

        map_put(entries, git_tree_entry_name(entry),
                mode == GIT_FILEMODE_TREE     ? "folder"
                : mode == GIT_FILEMODE_LINK   ? "link"
                : mode == GIT_FILEMODE_COMMIT ? "submodule"
                                              : "file");
    }
    git_tree_free(tree);
    return true;
}

static bool read_file(struct buffer *content, struct walk *walk)
{
    if (walk->mode == GIT_FILEMODE_TREE)
        return fail(walk->failure, "NotAFile", "%s is a folder, not a file", walk->path);
    return read_blob(content, walk, REPO_LARGEST_FILE);
}

bool store_read(struct repo_answer *answer, const char *folder, const char *path, enum repo_verb verb)
{
    struct walk walk = {.path = path, .failure = &answer->failure, .submodule = &answer->submodule};
    git_commit *commit = NULL;
    git_oid id;

    if (strlen(path) > LONGEST_PATH)
        return fail(walk.failure, "BadPath", "a path is longer than %zu bytes", LONGEST_PATH);
    bool opened = git_repository_open_bare(&walk.repository, folder) == 0 &&
                  git_oid_fromstr(&id, answer->commit) == 0 && git_commit_lookup(&commit, walk.repository, &id) == 0 &&
                  git_commit_tree(&walk.root, commit) == 0;
    bool read = (opened || damaged(&walk)) && look_up(&walk) && follow(&walk, path) &&
                (verb == REPO_LIST ? list_folder(&answer->entries, &walk) : read_file(&answer->content, &walk));
    buffer_clear(&walk.found);
    git_tree_free(walk.root);
    git_commit_free(commit);
    git_repository_free(walk.repository);
    return read;
}
