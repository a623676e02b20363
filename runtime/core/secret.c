/* Tools encode a value in too many ways to list them all, and nest those. So the text is decoded instead, in each way
   that it may be encoded, and every such view of it is searched for the secrets' pieces. A piece is short and is found
   by its fingerprint, so the search takes the same time for any number of secrets. */
#include "deployer/secret.h"

#include <ctype.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <string.h>

#include "secret_view.h"

#define SHORTEST_PIECE 4 /* shorter text is everywhere, and hiding it would show what it is */
#define LONGEST_PIECE 64
#define DISTINCTIVE 12 /* shorter text may be a common word, such as a key of a JSON secret */
#define FRAGMENT 16
#define MOST_NESTED 2 /* a registry's password in a Secret's YAML is in base64 twice */
#define WINDOW (64 * KIB)
#define OVERLAP (4 * KIB) /* room for the longest piece, however it is written */
#define GENERATION 8192
#define CLEAN_TEXTS 32
#define LONGEST_CLEAN 256

/* Where a piece counts. */
enum kind {
    VERBATIM, /* everywhere */
    SQUEEZED, /* in a squeezed view */
    ENCODED,  /* in base64 and hex, whose lines may be cut off or set apart; in plain text a URL may share as much */
};

struct search {
    const struct secret_set *sets[3];
    size_t set_count;
    size_t shortest; /* of their pieces */
    const unsigned char *text;
    size_t size, window_start;
    bool *hidden;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct secret_set recent, older; /* when `recent` is full it becomes `older` */
static uint64_t seed;                   /* so that nobody can choose values that crowd a set */

/* The latest short texts that held no remembered secret. One message goes to status, to the log and to an Event. */
static struct clean_text {
    size_t size;
    char text[LONGEST_CLEAN];
} clean[CLEAN_TEXTS];
static size_t clean_count;

static void choose_seed(void)
{
    RAND_bytes((unsigned char *)&seed, sizeof seed);
}

static uint64_t mix(uint64_t fingerprint, uint64_t bytes)
{
    fingerprint = (fingerprint ^ bytes) * 0x9e3779b97f4a7c15;
    return fingerprint ^ fingerprint >> 32;
}

/* The fingerprint of the shortest piece that starts here. `mix` extends it by a byte. */
static uint64_t begin(enum kind kind, const unsigned char *bytes)
{
    uint32_t first;

    memcpy(&first, bytes, sizeof first);
    return mix(seed, (uint64_t)kind << 32 | first);
}

/* The fingerprint's slot, or the empty one where it belongs. */
static uint64_t *slot_of(const struct secret_set *set, uint64_t fingerprint)
{
    size_t at = fingerprint & (set->capacity - 1);

    while (set->slots[at] && set->slots[at] != fingerprint)
        at = (at + 1) & (set->capacity - 1);
    return &set->slots[at];
}

static void insert(struct secret_set *set, uint64_t fingerprint)
{
    if (2 * set->count >= set->capacity) {
        struct secret_set old = *set;

        set->capacity = old.capacity ? 2 * old.capacity : 256;
        set->slots = mem_zeroed(set->capacity * sizeof *set->slots);
        for (size_t at = 0; at < old.capacity; at++)
            if (old.slots[at])
                *slot_of(set, old.slots[at]) = old.slots[at];
        free(old.slots);
    }
    uint64_t *slot = slot_of(set, fingerprint);
    set->count += !*slot;
    *slot = fingerprint;
}

/* Cuts the bytes into pieces of `longest`, one for each `stride`. The complement of a piece's first fingerprint is in
   the set too, so that a search can pass over most offsets with one test. */
static void add_pieces(struct secret_set *set, enum kind kind, struct view part, size_t longest, size_t stride)
{
    size_t length = part.size < longest ? part.size : longest;

    for (size_t next = 0; length >= SHORTEST_PIECE && next < part.size - length + stride; next += stride) {
        const unsigned char *piece = part.bytes + (next < part.size - length ? next : part.size - length);
        uint64_t fingerprint = begin(kind, piece);

        insert(set, ~fingerprint);
        for (size_t at = SHORTEST_PIECE; at < length; at++)
            fingerprint = mix(fingerprint, piece[at]);
        insert(set, fingerprint);
        set->lengths |= (uint64_t)1 << (length - 1);
    }
}

static struct view trimmed(const unsigned char *bytes, size_t size)
{
    while (size && isspace(bytes[size - 1]))
        size--;
    while (size && isspace(*bytes))
        bytes++, size--;
    return (struct view){.bytes = bytes, .size = size};
}

/* Squeezed text has no spaces, so a short word would be found across others: "admin" in "read minimum". */
static bool is_short_word(struct view part)
{
    size_t at = 0;

    while (at < part.size && isalnum(part.bytes[at]))
        at++;
    return at == part.size && at < DISTINCTIVE;
}

static void add_part(struct secret_set *set, struct view part, size_t shortest_squeezed)
{
    struct view unescaped = view_unescaped(&part), squeezed = view_squeezed(&unescaped);

    add_pieces(set, VERBATIM, part, LONGEST_PIECE, LONGEST_PIECE - 1);
    if (squeezed.size >= shortest_squeezed && !is_short_word(part))
        add_pieces(set, SQUEEZED, squeezed, LONGEST_PIECE, LONGEST_PIECE - 1);
    view_free(&squeezed);
    view_free(&unescaped);
}

static bool ends_stretch(unsigned char byte)
{
    return byte < ' ' || byte > '~' || strchr("\"'\\", byte);
}

/* The keys and brackets of a JSON secret are ordinary text, such as a registry's name in a pull secret. */
static bool is_structure(struct view whole, size_t start, size_t end)
{
    size_t after = end + 1;

    while (after < whole.size && isspace(whole.bytes[after]))
        after++;
    while (start < end && !isalnum(whole.bytes[start]))
        start++;
    return start == end || (after < whole.size && whole.bytes[end] == '"' && whole.bytes[after] == ':');
}

/* The whole value, each of its lines, and each stretch between quotes, which may be printed alone. */
static void add_value(struct secret_set *set, const char *value, size_t size, size_t shortest_part)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct view whole = trimmed((const unsigned char *)value, size);

    pthread_once(&once, choose_seed);
    add_part(set, whole, SHORTEST_PIECE);
    add_pieces(set, ENCODED, whole, FRAGMENT, FRAGMENT / 2);
    for (size_t start = 0, end = 0; start < whole.size; start = ++end) {
        while (end < whole.size && whole.bytes[end] != '\n')
            end++;
        if (end - start < whole.size)
            add_part(set, trimmed(whole.bytes + start, end - start), shortest_part);
    }
    for (size_t start = 0, end = 0; start < whole.size; start = ++end) {
        while (end < whole.size && !ends_stretch(whole.bytes[end]))
            end++;
        if (end - start >= shortest_part && end - start < whole.size && !is_structure(whole, start, end))
            add_part(set, trimmed(whole.bytes + start, end - start), DISTINCTIVE);
    }
}

void secret_set_add(struct secret_set *set, const char *value, size_t size)
{
    add_value(set, value, size, SHORTEST_PIECE);
}

void secret_remember(const char *value, size_t size)
{
    pthread_mutex_lock(&lock);
    if (recent.count >= GENERATION) {
        free(older.slots);
        older = recent;
        recent = (struct secret_set){0};
    }
    struct secret_set before = recent;
    add_value(&recent, value, size, DISTINCTIVE);
    if (recent.count != before.count || recent.lengths != before.lengths)
        clean_count = 0;
    pthread_mutex_unlock(&lock);
}

/* Marks the text that a part of a view came from. Of base64 or hex the whole word goes, with its padding: the digits
   next to a fragment may be of the same secret. */
static void hide(struct search *search, const struct view *view, size_t start, size_t end, bool is_encoded)
{
    for (; view->source; view = view->source) {
        start = view->origins[start].start;
        end = view->origins[end - 1].end;
    }
    start += search->window_start;
    end += search->window_start;
    while (is_encoded && start && !search->hidden[start - 1] && is_base64_digit(search->text[start - 1]))
        start--;
    while (is_encoded && end < search->size && !search->hidden[end] && is_base64_digit(search->text[end]))
        end++;
    while (is_encoded && end < search->size && !search->hidden[end] && search->text[end] == '=')
        end++;
    memset(search->hidden + start, true, end - start);
}

/* The length of the longest piece that the bytes start with, or 0. */
static size_t longest_piece(const struct secret_set *set, uint64_t fingerprint, const unsigned char *bytes, size_t size)
{
    size_t found = 0;

    for (size_t length = SHORTEST_PIECE;; fingerprint = mix(fingerprint, bytes[length++])) {
        uint64_t lengths_left = set->lengths >> (length - 1);

        if (lengths_left & 1 && *slot_of(set, fingerprint))
            found = length;
        if (lengths_left <= 1 || length == size)
            return found;
    }
}

static void find(struct search *search, const struct view *view, enum kind kind, int depth)
{
    for (size_t at = 0; at + SHORTEST_PIECE <= view->size; at++) {
        uint64_t first = begin(kind, view->bytes + at);

        for (size_t i = 0; i < search->set_count; i++) {
            const struct secret_set *set = search->sets[i];
            size_t length = *slot_of(set, ~first) ? longest_piece(set, first, view->bytes + at, view->size - at) : 0;

            if (length)
                hide(search, view, at, at + length, depth > 0);
        }
    }
}

static void search_view(struct search *search, const struct view *view, int depth);

static void search_decoded(struct search *search, struct view decoded, int depth)
{
    search_view(search, &decoded, depth);
    view_free(&decoded);
}

static void search_view(struct search *search, const struct view *view, int depth)
{
    if (view->size < search->shortest) /* no view of it is longer */
        return;
    struct view unescaped = view_unescaped(view), squeezed = view_squeezed(&unescaped);

    find(search, view, VERBATIM, depth);
    if (depth > 0)
        find(search, view, ENCODED, depth);
    if (unescaped.size < view->size)
        find(search, &unescaped, VERBATIM, depth);
    find(search, &squeezed, SQUEEZED, depth);
    view_free(&squeezed);

    if (depth < MOST_NESTED) {
        for (size_t skipped = 0; skipped < 4; skipped++) /* a value may start at any digit of a group */
            search_decoded(search, view_of_base64(&unescaped, skipped), depth + 1);
        for (size_t skipped = 0; skipped < 2; skipped++)
            search_decoded(search, view_of_hex(&unescaped, skipped), depth + 1);
    }
    if (depth == 0)
        search_decoded(search, view_of_dump(&unescaped), depth + 1);
    view_free(&unescaped);
}

static bool is_known_clean(const struct search *search)
{
    for (size_t i = 0; i < clean_count && i < CLEAN_TEXTS; i++)
        if (clean[i].size == search->size && memcmp(clean[i].text, search->text, search->size) == 0)
            return true;
    return false;
}

static void note_if_clean(const struct search *search)
{
    if (search->size <= LONGEST_CLEAN && !memchr(search->hidden, true, search->size)) {
        struct clean_text *latest = &clean[clean_count++ % CLEAN_TEXTS];

        latest->size = search->size;
        memcpy(latest->text, search->text, search->size);
    }
}

/* Window by window, since views take many times the memory of their text. */
static void mark(struct search *search, const struct secret_set *more)
{
    const struct secret_set *sets[] = {&recent, &older, more};

    if (search->size < SHORTEST_PIECE)
        return;
    pthread_mutex_lock(&lock);
    bool was_clean = is_known_clean(search);
    for (size_t i = was_clean ? 2 : 0; i < COUNT_OF(sets); i++)
        if (sets[i] && sets[i]->count)
            search->sets[search->set_count++] = sets[i];
    uint64_t lengths = 0;
    for (size_t i = 0; i < search->set_count; i++)
        lengths |= search->sets[i]->lengths;
    search->shortest = lengths ? (size_t)__builtin_ctzll(lengths) + 1 : SHORTEST_PIECE;
    for (size_t start = 0; search->set_count && start < search->size; start += WINDOW) {
        size_t left = search->size - start;
        struct view window = {.bytes = search->text + start, .size = left < WINDOW + OVERLAP ? left : WINDOW + OVERLAP};

        search->window_start = start;
        search_view(search, &window, 0);
    }
    if (!was_clean)
        note_if_clean(search);
    pthread_mutex_unlock(&lock);
}

void secret_scrub(struct buffer *out, const char *text, size_t size, const struct secret_set *more)
{
    bool *hidden = mem_zeroed(size); /* marking first keeps overlapping secrets from uncovering each other */

    mark(&(struct search){.text = (const unsigned char *)text, .size = size, .hidden = hidden}, more);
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
