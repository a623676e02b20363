/* Exponential waits with jitter. Pure, but for the randomness. Any thread. */
#pragma once

struct backoff_curve {
    double first, factor, longest; /* of the interval, in seconds */
    double least, most;            /* the wait is the interval times a random number between these */
};

/* The wait after `failures` failures in a row, counted from 1. */
double backoff_wait(const struct backoff_curve *curve, unsigned failures);
double random_between(double least, double most);
