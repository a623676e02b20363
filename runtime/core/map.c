#include "deployer/map.h"

#include <stdint.h>
#include <string.h>

#include "deployer/memory.h"

static unsigned hash_of(const char *key)
{
    uint64_t hash = 0xCBF29CE484222325U; /* FNV-1a */

    for (; *key; key++)
        hash = (hash ^ (unsigned char)*key) * 0x100000001B3U;
    return (unsigned)(hash ^ hash >> 32);
}

static size_t bucket_of(const struct map *map, unsigned hash)
{
    return hash & (map->bucket_count - 1);
}

static struct map_entry **link_to(const struct map *map, const char *key)
{
    unsigned hash = hash_of(key);
    struct map_entry **link = &map->buckets[bucket_of(map, hash)];

    while (*link && ((*link)->hash != hash || strcmp((*link)->key, key) != 0))
        link = &(*link)->next;
    return link;
}

static void grow(struct map *map)
{
    struct map grown = {.bucket_count = map->bucket_count ? map->bucket_count * 2 : 8, .count = map->count};

    grown.buckets = mem_zeroed(grown.bucket_count * sizeof(void *));
    MAP_EACH (entry, map) {
        struct map_entry **bucket = &grown.buckets[bucket_of(&grown, entry->hash)];

        entry->next = *bucket;
        *bucket = entry;
    }
    free(map->buckets);
    *map = grown;
}

void *map_get(const struct map *map, const char *key)
{
    struct map_entry *entry = map->count ? *link_to(map, key) : NULL;

    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, const char *key, void *value)
{
    if (map->count >= map->bucket_count)
        grow(map);
    struct map_entry **link = link_to(map, key);
    if (!*link) {
        size_t size = strlen(key) + 1;

        *link = mem_zeroed(sizeof **link + size);
        memcpy((*link)->key, key, size);
        (*link)->hash = hash_of(key);
        map->count++;
    }
    void *old = (*link)->value;
    (*link)->value = value;
    return old;
}

void *map_remove(struct map *map, const char *key)
{
    struct map_entry **link = map->count ? link_to(map, key) : NULL;
    struct map_entry *entry = link ? *link : NULL;

    if (!entry)
        return NULL;
    void *value = entry->value;
    *link = entry->next;
    map->count--;
    free(entry);
    return value;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *entry)
{
    if (entry && entry->next)
        return entry->next;
    for (size_t i = entry ? bucket_of(map, entry->hash) + 1 : 0; i < map->bucket_count; i++)
        if (map->buckets[i])
            return map->buckets[i];
    return NULL;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp((*(struct map_entry *const *)a)->key, (*(struct map_entry *const *)b)->key);
}

struct map_entry **map_sorted(const struct map *map)
{
    struct map_entry **entries = mem_zeroed(map->count * sizeof(void *));
    size_t count = 0;

    MAP_EACH (entry, map)
        entries[count++] = entry;
    qsort(entries, count, sizeof(void *), compare_keys);
    return entries;
}

void map_clear(struct map *map, void (*free_value)(void *))
{
    MAP_EACH (entry, map) {
        if (free_value)
            free_value(entry->value);
        free(entry);
    }
    free(map->buckets);
    *map = (struct map){0};
}
