/* A hash table from strings to pointers. It owns the keys, not the values. A zeroed map is empty. One thread. */
#pragma once

#include <stddef.h>

struct map_entry {
    struct map_entry *next;
    void *value;
    unsigned hash;
    char key[];
};

struct map {
    struct map_entry **buckets;
    size_t bucket_count, count;
};

/* The body may remove the current entry, and must not add any. */
#define MAP_EACH(entry, map)                                                                                           \
    for (struct map_entry * (entry) = map_next(map, NULL), *following = (entry) ? map_next(map, entry) : NULL;         \
         (entry); (entry) = following, following = (entry) ? map_next(map, entry) : NULL)

void *map_get(const struct map *map, const char *key);
/* Both return the value that was there, or NULL. */
void *map_put(struct map *map, const char *key, void *value);
void *map_remove(struct map *map, const char *key);
struct map_entry *map_next(const struct map *map, const struct map_entry *entry);
/* map->count entries in the order of their keys. The caller frees the array. */
struct map_entry **map_sorted(const struct map *map);
/* free_value may be NULL. */
void map_clear(struct map *map, void (*free_value)(void *));
