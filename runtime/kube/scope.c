#include "deployer/scope.h"

#include <fnmatch.h>
#include <string.h>

#include "deployer/text.h"

#define LONGEST_NAME 63

bool scope_is_valid(const char *scope)
{
    for (size_t size; (size = strspn(scope, "abcdefghijklmnopqrstuvwxyz0123456789-*?")); scope += size + 1)
        if (scope[size] != ',' || size > LONGEST_NAME || *scope == '-')
            return !scope[size] && size <= LONGEST_NAME && *scope != '-';
    return false;
}

static bool scope_has(const char *scope, const char *namespace)
{
    for (const char *at = scope; at && *at; at += *at == ',') {
        char glob[LONGEST_NAME + 1] = "";
        size_t size = strcspn(at, ",");

        if (size <= LONGEST_NAME && fnmatch(memcpy(glob, at, size), namespace, 0) == 0)
            return true;
        at += size;
    }
    return !scope;
}

bool scope_holds(const char *scope, const char *kind, const char *namespace, const char *name)
{
    if (!scope || (!namespace && !text_equal(kind, "Namespace")))
        return true;
    return scope_has(scope, namespace ? namespace : name);
}

const char *scope_only(const char *scope)
{
    return scope && !strpbrk(scope, ",*?") ? scope : NULL;
}
