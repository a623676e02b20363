/* A scope is a list of namespaces or globs, with commas between them. NULL stands for all. Any thread. */
#pragma once

#include <stdbool.h>

bool scope_is_valid(const char *scope);
/* An object in no namespace is in every scope, unless it is a Namespace. */
bool scope_holds(const char *scope, const char *kind, const char *namespace, const char *name);
/* The one namespace that a scope comes down to, or NULL. */
const char *scope_only(const char *scope);
