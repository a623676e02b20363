/*
 * A value starts with a tag.
 *
 *   a packed_type        then nothing, 8 bytes of a number, or a 4-byte size and the text or the members
 *   SHORT_STRING + size  then the text
 *   WORD + id / 256      then id % 256: a key, from a table that all values share
 *
 * A text is followed by a NUL.
 */
#include "deployer/packed.h"

#include <string.h>

#include "deployer/map.h"

#define WORD 0x40
#define SHORT_STRING 0x80
#define HEAD (1 + sizeof(uint32_t))
#define MOST_WORDS 4096 /* they are never forgotten, and later keys are spelt out */
#define WORD_ROOM 64

static const char *words[MOST_WORDS];
static struct map word_slots; /* text -> its index in `words` */

static const unsigned char *bytes_of(const struct packed *value)
{
    return (const unsigned char *)value;
}

static size_t stated_size(const unsigned char *at)
{
    uint32_t size;

    memcpy(&size, at + 1, sizeof size);
    return size;
}

const struct packed *packed_in(const struct buffer *buffer, size_t offset)
{
    return offset < buffer->size ? (const struct packed *)(buffer->data + offset) : NULL;
}

enum packed_type packed_type(const struct packed *value)
{
    return !value ? PACKED_NULL : *bytes_of(value) >= WORD ? PACKED_STRING : (enum packed_type) * bytes_of(value);
}

size_t packed_size(const struct packed *value)
{
    const unsigned char *at = bytes_of(value);

    if (*at >= WORD)
        return *at >= SHORT_STRING ? 2 + (size_t)(*at - SHORT_STRING) : 2;
    if (*at >= PACKED_STRING)
        return HEAD + stated_size(at) + (*at == PACKED_STRING);
    return *at >= PACKED_INTEGER ? 1 + sizeof(int64_t) : 1;
}

bool packed_equal(const struct packed *a, const struct packed *b)
{
    return packed_size(a) == packed_size(b) && memcmp(a, b, packed_size(a)) == 0;
}

int64_t packed_integer(const struct packed *value)
{
    int64_t number;

    memcpy(&number, bytes_of(value) + 1, sizeof number);
    return number;
}

double packed_double(const struct packed *value)
{
    double number;

    memcpy(&number, bytes_of(value) + 1, sizeof number);
    return number;
}

const char *packed_string(const struct packed *value, size_t *size)
{
    const unsigned char *at = bytes_of(value);

    if (packed_type(value) != PACKED_STRING)
        return NULL;
    if (*at >= WORD && *at < SHORT_STRING) {
        const char *word = words[(*at - WORD) * 256 + at[1]];

        if (size)
            *size = strlen(word);
        return word;
    }
    if (size)
        *size = *at == PACKED_STRING ? stated_size(at) : (size_t)(*at - SHORT_STRING);
    return (const char *)at + (*at == PACKED_STRING ? HEAD : 1);
}

struct packed_walk packed_walk(const struct packed *container)
{
    if (packed_type(container) < PACKED_ARRAY)
        return (struct packed_walk){0};
    return (struct packed_walk){.next = bytes_of(container) + HEAD,
                                .end = bytes_of(container) + packed_size(container),
                                .has_keys = packed_type(container) == PACKED_OBJECT};
}

static const struct packed *take(struct packed_walk *walk)
{
    const struct packed *value = (const struct packed *)walk->next;

    walk->next += packed_size(value);
    return value;
}

bool packed_step(struct packed_walk *walk)
{
    if (walk->next == walk->end)
        return false;
    if (walk->has_keys)
        walk->key = packed_string(take(walk), NULL);
    walk->value = take(walk);
    return true;
}

size_t packed_count(const struct packed *container)
{
    size_t count = 0;

    PACKED_EACH (member, container)
        count++;
    return count;
}

const struct packed *packed_at(const struct packed *value, const char *path)
{
    size_t size = (size_t)(strchrnul(path, '.') - path);

    PACKED_EACH (member, value)
        if (member.key && *member.key == *path && strncmp(member.key, path, size) == 0 && !member.key[size])
            return path[size] ? packed_at(member.value, path + size + 1) : member.value;
    return NULL;
}

const char *packed_string_at(const struct packed *value, const char *path)
{
    return packed_string(packed_at(value, path), NULL);
}

json_object *packed_to_json(const struct packed *value)
{
    enum packed_type type = packed_type(value);
    size_t size = 0;
    const char *text = packed_string(value, &size);

    if (text)
        return json_object_new_string_len(text, (int)size);
    if (type == PACKED_INTEGER)
        return json_object_new_int64(packed_integer(value));
    if (type == PACKED_DOUBLE)
        return json_object_new_double(packed_double(value));
    if (type < PACKED_ARRAY)
        return type == PACKED_NULL ? NULL : json_object_new_boolean(type == PACKED_TRUE);
    json_object *container = type == PACKED_ARRAY ? json_object_new_array() : json_object_new_object();
    PACKED_EACH (member, value) {
        if (member.key)
            json_object_object_add(container, member.key, packed_to_json(member.value));
        else
            json_object_array_add(container, packed_to_json(member.value));
    }
    return container;
}

static void add_tagged(struct buffer *out, unsigned char tag, const void *bytes, size_t size)
{
    unsigned char both[1 + sizeof(int64_t)] = {tag};

    memcpy(both + 1, bytes, size);
    buffer_add(out, both, 1 + size);
}

size_t packed_open(struct buffer *out, enum packed_type type)
{
    size_t opened = out->size;

    add_tagged(out, type, &(uint32_t){0}, sizeof(uint32_t));
    return opened;
}

void packed_close(struct buffer *out, size_t opened)
{
    if (!out->overflowed)
        memcpy(out->data + opened + 1, &(uint32_t){(uint32_t)(out->size - opened - HEAD)}, sizeof(uint32_t));
}

static const char **word_slot(const char *key, size_t size)
{
    char text[WORD_ROOM];

    if (size >= sizeof text)
        return NULL;
    memcpy(text, key, size);
    text[size] = '\0';
    const char **slot = map_get(&word_slots, text);
    if (!slot && word_slots.count < MOST_WORDS) {
        slot = &words[word_slots.count];
        *slot = mem_string(text);
        map_put(&word_slots, text, slot);
    }
    return slot;
}

void packed_add_key(struct buffer *out, const char *key, size_t size)
{
    const char **slot = word_slot(key, size);

    if (slot)
        buffer_add(out, (unsigned char[]){WORD + (slot - words) / 256, (slot - words) % 256}, 2);
    else
        packed_add_string(out, key, size);
}

void packed_add_string(struct buffer *out, const char *text, size_t size)
{
    if (size < SHORT_STRING)
        buffer_add(out, &(unsigned char){SHORT_STRING + size}, 1);
    else
        add_tagged(out, PACKED_STRING, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    buffer_add(out, text, size);
    buffer_add(out, "", 1);
}

void packed_add_integer(struct buffer *out, int64_t number)
{
    add_tagged(out, PACKED_INTEGER, &number, sizeof number);
}

void packed_add_double(struct buffer *out, double number)
{
    add_tagged(out, PACKED_DOUBLE, &number, sizeof number);
}

void packed_add_constant(struct buffer *out, enum packed_type type)
{
    buffer_add(out, &(unsigned char){type}, 1);
}

void packed_add(struct buffer *out, const struct packed *value)
{
    buffer_add(out, value, packed_size(value));
}

struct packed *packed_copy(const struct packed *value)
{
    return memcpy(mem_resize(NULL, packed_size(value)), value, packed_size(value));
}
