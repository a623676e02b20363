#include "deployer/log.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "deployer/loop.h"
#include "deployer/secret.h"
#include "deployer/text.h"

#define LONGEST_VALUE (16 * KIB)

static struct log_options options = {.level = LOG_INFO};

void log_configure(struct log_options wanted)
{
    options = wanted;
}

static bool is_bare_word(const char *text)
{
    const char *end = text;

    while (isgraph((unsigned char)*end) && !strchr("\"=\\", *end))
        end++;
    return end > text && !*end;
}

static void add_text(struct buffer *line, const char *text)
{
    struct buffer clean = {0};

    secret_scrub(&clean, text, strlen(text), NULL);
    size_t size = clean.size < LONGEST_VALUE ? clean.size : LONGEST_VALUE;
    if (!options.json && is_bare_word(buffer_text(&clean)))
        buffer_add(line, clean.data, size);
    else
        text_add_quoted(line, buffer_text(&clean), size);
    buffer_clear(&clean);
}

static void add_field(struct buffer *line, const char *name, const char *value)
{
    if (options.json)
        buffer_add_string(line, line->size ? "," : "{");
    else if (line->size)
        buffer_add_string(line, " ");
    add_text(line, name);
    buffer_add_string(line, options.json ? ":" : "=");
    add_text(line, value);
}

void log_write(enum log_level level, const char *message, const char *const *fields)
{
    static const char *const level_names[] = {"debug", "info", "warn", "error"};
    struct buffer line = {0};
    char now[TIMESTAMP_SIZE];

    if (level < options.level)
        return;
    text_format_time(now, clock_unix(), 3);
    add_field(&line, "ts", now);
    add_field(&line, "level", level_names[level]);
    add_field(&line, "msg", message);
    for (; fields[0]; fields += 2)
        if (fields[1])
            add_field(&line, fields[0], fields[1]);
    buffer_add_string(&line, options.json ? "}\n" : "\n");
    fwrite(line.data, 1, line.size, stderr);
    buffer_clear(&line);
}
