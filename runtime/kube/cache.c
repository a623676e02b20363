#include "deployer/cache.h"

#include <stdio.h>
#include <string.h>

#include "deployer/text.h"

char *cache_key(const char *namespace, const char *name)
{
    return namespace ? mem_format("%s/%s", namespace, name) : mem_string(name);
}

char *cache_key_of(json_object *object)
{
    return cache_key(json_string_at(object, "metadata.namespace"), json_string_at(object, "metadata.name"));
}

unsigned long long cache_version(const char *resource_version)
{
    char *end = NULL;
    unsigned long long version = resource_version ? strtoull(resource_version, &end, 10) : 0;

    return end && !*end ? version : 0;
}

static void copy_path(json_object *to, json_object *from, const char *path)
{
    json_object *member = json_at(from, path);

    if (member && strcmp(path, "metadata") != 0 && !text_starts_with(path, "metadata."))
        json_set(to, path, json_object_get(member));
}

json_object *cache_trim(json_object *object, json_object *keep)
{
    json_object *trimmed = json_object_new_object(), *metadata = json_object_new_object();

    json_set(trimmed, "metadata", metadata);
    json_object_object_foreach (json_at(object, "metadata"), field, value)
        if (strcmp(field, "managedFields") != 0)
            json_object_object_add(metadata, field, json_object_get(value));
    json_object_object_foreach (object, key, member)
        if (strcmp(key, "metadata") != 0 && (!keep || strcmp(key, "apiVersion") == 0 || strcmp(key, "kind") == 0))
            json_object_object_add(trimmed, key, json_object_get(member));
    for (size_t i = 0; i < json_length(keep); i++)
        copy_path(trimmed, object, json_object_get_string(json_object_array_get_idx(keep, i)));
    return trimmed;
}

struct cached *cache_entry_new(json_object *trimmed)
{
    const char *text = json_text(trimmed), *uid = json_string_at(trimmed, "metadata.uid");
    size_t size = strlen(text) + 1;
    struct cached *entry = mem_zeroed(sizeof *entry + size);

    entry->version = cache_version(json_string_at(trimmed, "metadata.resourceVersion"));
    snprintf(entry->uid, sizeof entry->uid, "%s", uid ? uid : "");
    memcpy(entry->text, text, size);
    return entry;
}

json_object *cache_entry_parse(const struct cached *entry)
{
    struct failure ignored; /* the text is our own */
    json_object *object;

    json_parse(&object, entry->text, strlen(entry->text), &ignored);
    return object;
}
