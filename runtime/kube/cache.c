#include "deployer/cache.h"

#include <string.h>

#include "deployer/text.h"

char *cache_key(const char *namespace, const char *name)
{
    struct buffer key = {0};

    if (namespace) {
        buffer_add_string(&key, namespace);
        buffer_add_string(&key, "/");
    }
    buffer_add_string(&key, name);
    return buffer_take(&key);
}

char *cache_key_of(const struct packed *object)
{
    return cache_key(packed_string_at(object, "metadata.namespace"), packed_string_at(object, "metadata.name"));
}

unsigned long long cache_version(const struct packed *object)
{
    const char *text = packed_string_at(object, "metadata.resourceVersion");
    char *end = NULL;
    unsigned long long version = text ? strtoull(text, &end, 10) : 0;

    return end && !*end ? version : 0;
}

bool cache_same_uid(const struct packed *a, const struct packed *b)
{
    return text_equal(packed_string_at(a, "metadata.uid"), packed_string_at(b, "metadata.uid"));
}

static void add_whole(struct buffer *out, const struct packed_walk *member)
{
    packed_add_key(out, member->key, strlen(member->key));
    packed_add(out, member->value);
}

/* The member lies at the first `depth` bytes of `trail`. A map is left out if nothing in it is wanted. */
static void add_if_kept(struct buffer *out, const struct packed_walk *member, json_object *keep, const char *trail,
                        size_t depth)
{
    size_t size = strlen(member->key), before = out->size;
    const char *deeper = NULL;

    for (size_t i = 0; i < json_length(keep); i++) {
        const char *path = json_object_get_string(json_object_array_get_idx(keep, i));

        if (strncmp(path, trail, depth) != 0 || strcspn(path + depth, ".") != size ||
            memcmp(path + depth, member->key, size) != 0)
            continue;
        if (!path[depth + size]) {
            if (packed_type(member->value) != PACKED_NULL)
                add_whole(out, member);
            return;
        }
        deeper = path;
    }
    if (!deeper || packed_type(member->value) != PACKED_OBJECT)
        return;
    packed_add_key(out, member->key, size);
    size_t opened = packed_open(out, PACKED_OBJECT), empty = out->size;
    PACKED_EACH (inner, member->value)
        add_if_kept(out, &inner, keep, deeper, depth + size + 1);
    packed_close(out, opened);
    if (out->size == empty)
        out->size = before;
}

static void add_text(struct buffer *out, const char *key, const char *text)
{
    packed_add_key(out, key, strlen(key));
    packed_add_string(out, text, strlen(text));
}

void cache_trim(struct buffer *out, const struct packed *object, const char *api_version, const char *kind,
                json_object *keep)
{
    size_t opened = packed_open(out, PACKED_OBJECT);

    add_text(out, "apiVersion", api_version); /* the items of a list may have neither */
    add_text(out, "kind", kind);
    PACKED_EACH (member, object) {
        if (!member.key || text_equal(member.key, "apiVersion") || text_equal(member.key, "kind"))
            continue;
        if (!keep || text_equal(member.key, "metadata"))
            add_whole(out, &member);
        else
            add_if_kept(out, &member, keep, "", 0);
    }
    packed_close(out, opened);
}
