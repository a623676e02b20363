#include "deployer/metrics.h"

#include <string.h>

#include "deployer/map.h"
#include "deployer/secret.h"
#include "deployer/text.h"

#define MOST_SERIES 500
#define ESCAPED_IN_LABELS "\\\n\""

struct series {
    double value, count;
    double in_bucket[METRIC_MOST_BUCKETS];
};

struct family {
    struct metric metric;
    struct map series; /* by the text of their labels */
};

static struct map families;

static void add_escaped(struct buffer *out, const char *text, const char *special)
{
    struct buffer scrubbed = {0}, clean = {0};

    secret_scrub(&scrubbed, text, strlen(text), NULL);
    text_add_utf8(&clean, buffer_text(&scrubbed), scrubbed.size);
    for (const char *at = buffer_text(&clean); *at; at++) {
        if (strchr(special, *at))
            buffer_add(out, "\\", 1);
        buffer_add(out, *at == '\n' ? "n" : at, 1);
    }
    buffer_clear(&scrubbed);
    buffer_clear(&clean);
}

/* Looks plain labels up as they are. Scrubbing costs far more, and cannot hide a series that is shown already. */
static struct series *known_series(struct family *family, const char *const *labels)
{
    char key[256], *end = key;

    for (*key = '\0'; labels[0]; labels += 2) {
        if (strlen(labels[0]) + strlen(labels[1]) + sizeof ",=\"\"" > (size_t)(key + sizeof key - end) ||
            strpbrk(labels[1], ESCAPED_IN_LABELS))
            return NULL;
        end = stpcpy(stpcpy(stpcpy(stpcpy(stpcpy(end, end > key ? "," : ""), labels[0]), "=\""), labels[1]), "\"");
    }
    return map_get(&family->series, key);
}

static char *label_text(const char *const *labels, const char *every_value)
{
    struct buffer text = {0};

    for (; labels[0]; labels += 2) {
        buffer_add_string(&text, text.size ? "," : "");
        buffer_add_string(&text, labels[0]);
        buffer_add_string(&text, "=\"");
        add_escaped(&text, every_value ? every_value : labels[1], ESCAPED_IN_LABELS);
        buffer_add_string(&text, "\"");
    }
    return buffer_take(&text);
}

static struct series *series_of(struct family *family, const char *const *labels)
{
    struct series *series = known_series(family, labels);

    if (series)
        return series;
    char *key = label_text(labels, NULL);
    if (family->series.count >= MOST_SERIES && !map_get(&family->series, key)) {
        free(key);
        key = label_text(labels, "other");
    }
    series = map_get(&family->series, key);
    if (!series)
        map_put(&family->series, key, series = mem_zeroed(sizeof *series));
    free(key);
    return series;
}

bool metric_record(const struct metric *metric, double value, const char *const *labels)
{
    struct family *family = map_get(&families, metric->name);

    if (!family) {
        family = mem_zeroed(sizeof *family);
        family->metric = *metric;
        family->metric.name = mem_string(metric->name);
        family->metric.help = mem_string(metric->help);
        map_put(&families, metric->name, family);
    }
    if (family->metric.type != metric->type)
        return false;
    struct series *series = series_of(family, labels);
    series->value = metric->type == METRIC_GAUGE ? value : series->value + value;
    series->count++;
    for (size_t i = 0; i < METRIC_MOST_BUCKETS && family->metric.buckets[i] > 0; i++)
        series->in_bucket[i] += value <= family->metric.buckets[i];
    return true;
}

static void add_sample(struct buffer *out, const char *name, const char *suffix, const char *labels, double value)
{
    buffer_add_format(out, "%s%s%s%s%s ", name, suffix, *labels ? "{" : "", labels, *labels ? "}" : "");
    text_add_number(out, value);
    buffer_add_string(out, "\n");
}

static void add_histogram(struct buffer *out, const struct metric *metric, const char *labels,
                          const struct series *series)
{
    const char *comma = *labels ? "," : "";

    for (size_t i = 0; i < METRIC_MOST_BUCKETS && metric->buckets[i] > 0; i++)
        buffer_add_format(out, "%s_bucket{%s%sle=\"%.15g\"} %.0f\n", metric->name, labels, comma, metric->buckets[i],
                          series->in_bucket[i]);
    buffer_add_format(out, "%s_bucket{%s%sle=\"+Inf\"} %.0f\n", metric->name, labels, comma, series->count);
    add_sample(out, metric->name, "_sum", labels, series->value);
    add_sample(out, metric->name, "_count", labels, series->count);
}

static void add_family(struct buffer *out, const struct family *family)
{
    static const char *const type_names[] = {"counter", "gauge", "histogram"};
    const struct metric *metric = &family->metric;

    buffer_add_format(out, "# HELP %s ", metric->name);
    add_escaped(out, metric->help, "\\\n");
    buffer_add_format(out, "\n# TYPE %s %s\n", metric->name, type_names[metric->type]);
    MAP_EACH (entry, &family->series) {
        const struct series *series = entry->value;

        if (metric->type == METRIC_HISTOGRAM)
            add_histogram(out, metric, entry->key, series);
        else
            add_sample(out, metric->name, "", entry->key, series->value);
    }
}

void metrics_render(struct buffer *out)
{
    struct map_entry **sorted = map_sorted(&families);

    for (size_t i = 0; i < families.count; i++)
        add_family(out, sorted[i]->value);
    free(sorted);
}
