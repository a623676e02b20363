#include "deployer/file.h"

#include <ctype.h>
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool file_read(struct buffer *out, const char *path, struct failure *failure)
{
    FILE *file = fopen(path, "rbe");
    char chunk[8192];
    size_t size;

    if (!file)
        return fail(failure, errno == ENOENT ? "NotFound" : "Unreadable", "cannot open %s: %m", path);
    while ((size = fread(chunk, 1, sizeof chunk, file)) > 0 && buffer_add(out, chunk, size))
        continue;
    bool complete = !ferror(file) || fail(failure, "Unreadable", "cannot read %s: %m", path);
    fclose(file);
    if (out->overflowed)
        return fail(failure, "TooLarge", "%s is larger than %zu bytes", path, out->limit);
    return complete;
}

char *file_read_text(const char *path, struct failure *failure)
{
    struct buffer text = {.limit = 4 * MIB};

    if (!file_read(&text, path, failure)) {
        buffer_clear(&text);
        return NULL;
    }
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.data[--text.size] = '\0';
    return buffer_take(&text);
}

bool file_create(const char *path, const char *text, size_t size, struct failure *failure)
{
    char *folder = mem_string(path);

    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(folder, 0777); /* fopen tells of any that could not be made */
    }
    free(folder);
    FILE *file = fopen(path, "wbxe");
    if (!file)
        return fail(failure, errno == EEXIST ? "AlreadyExists" : "Unwritable", "cannot create %s: %m", path);
    bool whole = fwrite(text, 1, size, file) == size;
    return (fclose(file) == 0 && whole) || fail(failure, "Unwritable", "cannot write %s: %m", path);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    remove(path);
    return 0;
}

void file_remove_tree(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
