/* Files and folders at a commit. Symbolic links are followed as in a checkout, but never out of the repository. */
#include <git2.h>
#include <string.h>

#include "deployer/text.h"
#include "pack.h"
#include "store.h"

#define LONGEST_PATH (4 * KIB)
#define MOST_LINKS 8

struct walk {
    struct reader *reader;
    git_repository *repository;
    const char *path;    /* as asked, for messages */
    struct buffer found; /* the path so far, free of links and dots */
    git_oid id;          /* of what is at that path */
    git_filemode_t mode;
    struct buffer above; /* the git_oid of each folder on that path */
    int links;
    size_t largest_now, put_off; /* see repo.h */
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
    if (walk->largest_now && size > walk->largest_now) {
        walk->put_off = size;
        return true;
    }
    if (code < 0 || git_blob_lookup(&blob, walk->repository, &walk->id) < 0)
        return damaged(walk);
    buffer_add(out, git_blob_rawcontent(blob), (size_t)git_blob_rawsize(blob));
    git_blob_free(blob);
    return true;
}

/* Moves from the folder that the walk has reached to its entry of that name. */
static bool enter(struct walk *walk, const char *name)
{
    const git_tree *folder = walk->mode == GIT_FILEMODE_TREE ? reader_tree(walk->reader, &walk->id) : NULL;
    const git_tree_entry *entry = folder ? git_tree_entry_byname(folder, name) : NULL;

    if (walk->mode == GIT_FILEMODE_TREE && !folder)
        return damaged(walk);
    if (!entry)
        return fail(walk->failure, "NoSuchFile", "%s does not exist", walk->path);
    walk->id = *git_tree_entry_id(entry);
    walk->mode = git_tree_entry_filemode(entry);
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
    walk->above.size -= sizeof walk->id;
    memcpy(&walk->id, walk->above.data + walk->above.size, sizeof walk->id);
    walk->mode = GIT_FILEMODE_TREE;
    return true;
}

static bool follow(struct walk *walk, const char *path);

static bool follow_link(struct walk *walk)
{
    struct buffer target = {0};
    bool followed = (++walk->links <= MOST_LINKS ||
                     fail(walk->failure, "BadPath", "%s leads through more than %d symbolic links, or a loop of them",
                          walk->path, MOST_LINKS)) &&
                    read_blob(&target, walk, LONGEST_PATH) &&
                    (*buffer_text(&target) != '/' || leaves_repository(walk)) && go_up(walk) &&
                    follow(walk, buffer_text(&target));

    buffer_clear(&target);
    return followed;
}

static bool go_down(struct walk *walk, const char *name, size_t size)
{
    buffer_add_string(&walk->found, walk->found.size ? "/" : "");
    buffer_add(&walk->found, name, size);
    buffer_add(&walk->above, &walk->id, sizeof walk->id);
    return enter(walk, walk->found.data + walk->found.size - size) &&
           (walk->mode != GIT_FILEMODE_LINK || follow_link(walk));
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
    if (walk->mode != GIT_FILEMODE_TREE)
        return fail(walk->failure, "NotAFolder", "%s is not a folder", walk->path);
    const git_tree *tree = reader_tree(walk->reader, &walk->id);
    if (!tree)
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
    return true;
}

static bool read_file(struct buffer *content, struct walk *walk)
{
    if (walk->mode == GIT_FILEMODE_TREE)
        return fail(walk->failure, "NotAFile", "%s is a folder, not a file", walk->path);
    return read_blob(content, walk, REPO_LARGEST_FILE);
}

static bool start_at(struct walk *walk, const char *commit_id)
{
    git_commit *commit = NULL;

    if (!walk->repository || git_oid_fromstr(&walk->id, commit_id) < 0 ||
        git_commit_lookup(&commit, walk->repository, &walk->id) < 0)
        return damaged(walk);
    walk->id = *git_commit_tree_id(commit);
    walk->mode = GIT_FILEMODE_TREE;
    git_commit_free(commit);
    return true;
}

bool store_read(struct repo_answer *answer, struct reader *reader, const char *folder, const char *path,
                enum repo_verb verb, size_t largest_now)
{
    struct walk walk = {.reader = reader, .path = path, .failure = &answer->failure, .submodule = &answer->submodule};

    if (strlen(path) > LONGEST_PATH)
        return fail(walk.failure, "BadPath", "a path is longer than %zu bytes", LONGEST_PATH);
    walk.largest_now = largest_now;
    walk.repository = reader_enter(reader, folder);
    bool read = start_at(&walk, answer->commit) && follow(&walk, path) &&
                (verb == REPO_LIST ? list_folder(&answer->entries, &walk) : read_file(&answer->content, &walk));
    reader_leave(reader);
    answer->put_off = walk.put_off;
    buffer_clear(&walk.found);
    buffer_clear(&walk.above);
    return read;
}
