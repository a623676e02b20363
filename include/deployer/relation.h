/* Pairs of strings, such as an object and an index term, found from either side. A zeroed relation is empty. */
#pragma once

#include "deployer/map.h"

struct relation {
    struct map by_key, by_term; /* each value is a map whose keys are the other side */
};

void relation_add(struct relation *relation, const char *key, const char *term);
void relation_remove_key(struct relation *relation, const char *key);
/* Both give a set, as the keys of a map that is valid until the relation changes. It may be empty. */
const struct map *relation_terms(const struct relation *relation, const char *key);
const struct map *relation_keys(const struct relation *relation, const char *term);
void relation_clear(struct relation *relation);
