/* A rehearsal: it tries the same alternatives in the same order as Lua, counts its steps, and keeps no results. */
#include "pattern.h"

#include <ctype.h>
#include <string.h>

#define MOST_STEPS 60000000L /* about a quarter of a second */
#define DEEPEST 200          /* Lua's own limits */
#define MOST_CAPTURES 32

struct capture {
    const char *start, *end;
};

struct rehearsal {
    const char *subject, *subject_end, *pattern_end;
    long steps_left;
    bool malformed;
    int depth, capture_count;
    struct capture captures[MOST_CAPTURES];
};

static const char *match(struct rehearsal *run, const char *at, const char *pattern);

static bool is_over(const struct rehearsal *run)
{
    return run->malformed || run->steps_left < 0;
}

static const char *give_up(struct rehearsal *run)
{
    run->malformed = true;
    return NULL;
}

static bool in_class(unsigned char byte, unsigned char letter)
{
    static const char letters[] = "acdglpsuwx";
    static int (*const tests[])(int) = {isalpha, iscntrl, isdigit, isgraph, islower,
                                        ispunct, isspace, isupper, isalnum, isxdigit};
    const char *known = letter ? strchr(letters, tolower(letter)) : NULL;

    if (tolower(letter) == 'z') /* Lua still has this old name for NUL */
        return (byte == 0) == (letter == 'z');
    return known ? (tests[known - letters](byte) != 0) == (islower(letter) != 0) : byte == letter;
}

/* `set` is at the opening bracket, and `end` after the closing one. */
static bool in_set(unsigned char byte, const char *set, const char *end)
{
    const unsigned char *item = (const unsigned char *)set + 1, *last = (const unsigned char *)end - 1;
    bool negated = *item == '^', found = false;

    for (item += negated; item < last && !found;) {
        size_t width = *item == '%' ? 2 : item[1] == '-' && item + 2 < last ? 3 : 1;

        found = width == 2 ? in_class(byte, item[1]) : *item <= byte && byte <= item[width - 1];
        item += width;
    }
    return found != negated;
}

/* Where the single-character item at `item` ends, or NULL. */
static const char *item_end(const struct rehearsal *run, const char *item)
{
    const char *end = item + (*item == '%' ? 2 : 1);

    if (*item != '[')
        return end <= run->pattern_end ? end : NULL;
    end += *end == '^';
    for (bool first = true; end < run->pattern_end && (first || *end != ']'); first = false)
        end += *end == '%' ? 2 : 1;
    return end < run->pattern_end ? end + 1 : NULL;
}

static bool fits(struct rehearsal *run, const char *at, const char *item, const char *end)
{
    run->steps_left -= 1 + (end - item) / 2;
    if (at >= run->subject_end || run->steps_left < 0)
        return false;
    if (*item == '[')
        return in_set((unsigned char)*at, item, end);
    return *item == '%' ? in_class((unsigned char)*at, (unsigned char)item[1]) : *item == '.' || *item == *at;
}

static const char *match_repeated(struct rehearsal *run, const char *at, const char *item, const char *end)
{
    const char *fewest = at + (*end == '+'), *found;

    if (*end == '-') {
        while (!(found = match(run, at, end + 1)) && !is_over(run) && fits(run, at, item, end))
            at++;
        return found;
    }
    for (const char *start = at; (*end != '?' || at == start) && fits(run, at, item, end);)
        at++;
    for (found = NULL; at >= fewest && !is_over(run) && !(found = match(run, at, end + 1)) && at > fewest;)
        at--;
    return found;
}

static const char *match_capture(struct rehearsal *run, const char *at, const char *pattern)
{
    int index = run->capture_count;

    if (*pattern == '(') {
        if (index == MOST_CAPTURES)
            return give_up(run);
        run->captures[run->capture_count++] = (struct capture){at, NULL};
    } else {
        while (--index >= 0 && run->captures[index].end)
            continue;
        if (index < 0)
            return give_up(run);
        run->captures[index].end = at;
    }
    const char *found = match(run, at, pattern + 1);
    if (!found && *pattern == '(')
        run->capture_count--;
    else if (!found)
        run->captures[index].end = NULL;
    return found;
}

static const char *skip_balanced(struct rehearsal *run, const char *at, char open, char close)
{
    if (at >= run->subject_end || *at != open)
        return NULL;
    for (size_t level = 1; ++at < run->subject_end; run->steps_left--) {
        if (*at == close && --level == 0)
            return at + 1;
        level += *at == open && *at != close;
    }
    return NULL;
}

/* %b, %f and %1 to %9. It moves *pattern past the item, and returns where the subject goes on. */
static const char *match_special(struct rehearsal *run, const char *at, const char **pattern)
{
    const char *item = *pattern;

    if (item[1] == 'b') {
        *pattern += 4;
        return *pattern > run->pattern_end ? give_up(run) : skip_balanced(run, at, item[2], item[3]);
    }
    if (item[1] == 'f') {
        if (item[2] != '[' || !(*pattern = item_end(run, item + 2)))
            return give_up(run);
        run->steps_left -= *pattern - item;
        bool before = in_set(at > run->subject ? (unsigned char)at[-1] : 0, item + 2, *pattern);
        return !before && in_set((unsigned char)*at, item + 2, *pattern) ? at : NULL;
    }
    int index = item[1] - '1';
    if (index < 0 || index >= run->capture_count || !run->captures[index].end)
        return give_up(run);
    size_t size = (size_t)(run->captures[index].end - run->captures[index].start);
    *pattern += 2;
    run->steps_left -= (long)(size / 32);
    return size <= (size_t)(run->subject_end - at) && memcmp(at, run->captures[index].start, size) == 0 ? at + size
                                                                                                        : NULL;
}

static const char *match_items(struct rehearsal *run, const char *at, const char *pattern)
{
    while (at && pattern < run->pattern_end && --run->steps_left >= 0) {
        if (*pattern == '(' || *pattern == ')')
            return match_capture(run, at, pattern);
        if (*pattern == '$' && pattern + 1 == run->pattern_end)
            return at == run->subject_end ? at : NULL;
        if (*pattern == '%' && (pattern[1] == 'b' || pattern[1] == 'f' || isdigit((unsigned char)pattern[1]))) {
            at = match_special(run, at, &pattern);
            continue;
        }
        const char *end = item_end(run, pattern);
        if (!end)
            return give_up(run);
        bool repeats = end < run->pattern_end && *end && strchr("*+-?", *end), fitting = fits(run, at, pattern, end);
        if (repeats && fitting)
            return match_repeated(run, at, pattern, end);
        if (!fitting && (!repeats || *end == '+'))
            return NULL;
        at += fitting;
        pattern = end + repeats;
    }
    return is_over(run) ? NULL : at;
}

static const char *match(struct rehearsal *run, const char *at, const char *pattern)
{
    if (run->depth >= 2 * DEEPEST) { /* Lua's count differs a little, so past it nothing can be promised */
        run->steps_left = -1;
        return NULL;
    }
    run->depth++;
    at = match_items(run, at, pattern);
    run->depth--;
    return at;
}

bool pattern_is_affordable(const char *subject, size_t subject_size, size_t start, const char *pattern,
                           size_t pattern_size, enum pattern_use use)
{
    struct rehearsal run = {subject, subject + subject_size, pattern + pattern_size, .steps_left = MOST_STEPS};
    bool anchored = use != PATTERN_EACH && pattern_size && *pattern == '^';

    for (size_t at = start; at <= subject_size && !is_over(&run);) {
        run.capture_count = 0;
        const char *end = match(&run, subject + at, pattern + anchored);
        if (anchored || (end && use == PATTERN_FIRST))
            break;
        at = end && end > subject + at ? (size_t)(end - subject) : at + 1;
    }
    return run.steps_left >= 0;
}
