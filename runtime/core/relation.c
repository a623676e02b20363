#include "deployer/relation.h"

#include "deployer/memory.h"

static void add_member(struct map *sets, const char *name, const char *member)
{
    struct map *set = map_get(sets, name);

    if (!set)
        map_put(sets, name, set = mem_zeroed(sizeof *set));
    map_put(set, member, set);
}

static const struct map *set_named(const struct map *sets, const char *name)
{
    static const struct map empty;
    const struct map *set = map_get(sets, name);

    return set ? set : &empty;
}

static void free_set(void *set)
{
    if (set)
        map_clear(set, NULL);
    free(set);
}

void relation_add(struct relation *relation, const char *key, const char *term)
{
    add_member(&relation->by_key, key, term);
    add_member(&relation->by_term, term, key);
}

void relation_remove_key(struct relation *relation, const char *key)
{
    MAP_EACH (term, relation_terms(relation, key)) {
        struct map *keys = map_get(&relation->by_term, term->key);

        map_remove(keys, key);
        if (!keys->count)
            free_set(map_remove(&relation->by_term, term->key));
    }
    free_set(map_remove(&relation->by_key, key));
}

const struct map *relation_terms(const struct relation *relation, const char *key)
{
    return set_named(&relation->by_key, key);
}

const struct map *relation_keys(const struct relation *relation, const char *term)
{
    return set_named(&relation->by_term, term);
}

void relation_clear(struct relation *relation)
{
    map_clear(&relation->by_key, free_set);
    map_clear(&relation->by_term, free_set);
}
