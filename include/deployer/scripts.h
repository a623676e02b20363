/* The files that policy is made of. A site's are read whole before any of them runs. A zeroed set is empty. Blocking.
 */
#pragma once

#include <time.h>

#include "deployer/buffer.h"
#include "deployer/failure.h"
#include "deployer/map.h"
#include "deployer/text.h"

/* The module that checks a site's files, and returns a list of those that replace bundled ones. */
#define SITE_FILES_MODULE "bundled.services.site_files"

struct script {
    char *origin; /* the name that its author knows it by */
    struct buffer text;
    char *path;        /* in a static set, in place of the text */
    time_t changed_at; /* of the file at that path, when it was found */
};

/* Script by dotted name: site/rules.lua and site.rules.lua are the same. */
struct scripts {
    struct map files;
    size_t size;    /* of their texts */
    bool is_static; /* they are installed with the program, so each is read only when it is wanted */
};

/* A busted spec is left out, so that it can lie beside the policy that it tests. */
bool scripts_add(struct scripts *scripts, const char *origin, const char *text, size_t size, struct failure *failure);
/* Every file under the folder, but for those whose name, or whose folder's, starts with a dot. */
bool scripts_add_folder(struct scripts *scripts, const char *folder, struct failure *failure);
void scripts_digest(char digest[SHA256_HEX_SIZE], const struct scripts *scripts);
void scripts_clear(struct scripts *scripts);
