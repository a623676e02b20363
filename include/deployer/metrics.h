/* The process's Prometheus metrics. A metric exists from its first use. Loop thread only. */
#pragma once

#include "deployer/buffer.h"

enum metric_type { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM };

#define METRIC_MOST_BUCKETS 24

struct metric {
    const char *name, *help;
    enum metric_type type;
    double buckets[METRIC_MOST_BUCKETS]; /* rising and positive; the rest are 0 */
};

/*
 * Adds to a counter, sets a gauge, or observes into a histogram. labels holds a name and a value in turn, and ends
 * with NULL. Past a bound on the series of one metric, new label values all read "other". False if the name is in
 * use for another type.
 */
bool metric_record(const struct metric *metric, double value, const char *const *labels);
void metrics_render(struct buffer *out);

#define METRIC(metric, value, ...) metric_record(metric, value, (const char *const[]){__VA_ARGS__, NULL})
