#include "deployer/secret.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>

#include "deployer/list.h"
#include "deployer/text.h"

#define SHORTEST_FORM 4                /* shorter text is everywhere, and hiding it would show what it is */
#define SHORTEST_REMEMBERED_STRETCH 12 /* or the keys of a JSON secret would go from every log line */
#define MOST_FORMS 2048

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map remembered; /* form -> struct link, whose owner is a copy of the form */
static struct list by_last_use;

static void add_form(struct map *forms, const char *text, size_t size)
{
    while (size && isspace((unsigned char)text[size - 1]))
        size--;
    while (size && isspace((unsigned char)*text))
        text++, size--;
    char *form = mem_copy(text, size);
    if (strlen(form) >= SHORTEST_FORM)
        map_put(forms, form, forms);
    free(form);
}

/* Shells, JSON and YAML each escape these in their own way, and leave what lies between them alone. */
static bool is_escapable(unsigned char byte)
{
    return byte < ' ' || byte > '~' || strchr("\"'\\", byte);
}

/* Inside a longer text, such as a Basic header, a value starts at any of three places in a group of base64. */
static void add_base64_forms(struct map *forms, const char *value, size_t size)
{
    for (size_t skipped = 0; skipped < 3 && size >= skipped + 6; skipped++) {
        struct buffer encoded = {0};

        text_add_base64(&encoded, value + skipped, (size - skipped) / 3 * 3);
        add_form(forms, encoded.data, encoded.size);
        buffer_clear(&encoded);
    }
}

static void add_forms(struct map *forms, const char *value, size_t size, size_t shortest_stretch)
{
    struct buffer encoded = {0};

    if (size < SHORTEST_FORM)
        return;
    for (size_t at = 0; at < size;) {
        const char *end = memchr(value + at, '\n', size - at);
        size_t length = end ? (size_t)(end - value) - at : size - at;

        add_form(forms, value + at, length);
        at += length + 1;
    }
    for (size_t at = 0, end = 0; at < size; at = ++end) {
        while (end < size && !is_escapable((unsigned char)value[end]))
            end++;
        if (end - at >= shortest_stretch)
            add_form(forms, value + at, end - at);
    }
    add_base64_forms(forms, value, size);
    text_add_base64(&encoded, value, size);
    add_form(forms, encoded.data, encoded.size);
    buffer_clear(&encoded);
    text_add_url_escaped(&encoded, value, size);
    add_form(forms, encoded.data, encoded.size);
    buffer_clear(&encoded);
    text_add_quoted(&encoded, value, size);
    add_form(forms, encoded.data + 1, encoded.size - 2);
    buffer_clear(&encoded);
}

void secret_add_forms(struct map *forms, const char *value, size_t size)
{
    add_forms(forms, value, size, SHORTEST_FORM);
}

static void forget_oldest(void)
{
    char *form = list_first(&by_last_use);
    struct link *link = map_remove(&remembered, form);

    list_remove(link);
    free(link);
    free(form);
}

void secret_remember(const char *value, size_t size)
{
    struct map forms = {0};

    add_forms(&forms, value, size, SHORTEST_REMEMBERED_STRETCH);
    pthread_mutex_lock(&lock);
    MAP_EACH (form, &forms) {
        struct link *link = map_get(&remembered, form->key);

        if (!link) {
            link = mem_zeroed(sizeof *link);
            link->owner = mem_string(form->key);
            map_put(&remembered, form->key, link);
        }
        list_append(&by_last_use, link, link->owner);
    }
    while (remembered.count > MOST_FORMS)
        forget_oldest();
    pthread_mutex_unlock(&lock);
    map_clear(&forms, NULL);
}

static void mark(bool *hidden, const char *text, size_t size, const struct map *forms)
{
    MAP_EACH (form, forms) {
        size_t length = strlen(form->key);
        size_t step = 1 + length / 16; /* a secret can overlap itself, but steps of 1 could take quadratic time */

        for (const char *at = text; (at = memmem(at, size - (size_t)(at - text), form->key, length)); at += step)
            memset(hidden + (at - text), true, length);
    }
}

void secret_scrub(struct buffer *out, const char *text, size_t size, const struct map *more_forms)
{
    bool *hidden = mem_zeroed(size); /* marking first keeps overlapping secrets from uncovering each other */

    pthread_mutex_lock(&lock);
    mark(hidden, text, size, &remembered);
    pthread_mutex_unlock(&lock);
    if (more_forms)
        mark(hidden, text, size, more_forms);
    for (size_t start = 0, end = 0; start < size; start = end) {
        while (end < size && hidden[end] == hidden[start])
            end++;
        if (hidden[start])
            buffer_add_string(out, REDACTED);
        else
            buffer_add(out, text + start, end - start);
    }
    free(hidden);
}
