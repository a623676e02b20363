#include "deployer/backoff.h"

#include <math.h>
#include <openssl/rand.h>
#include <stdint.h>

#include "deployer/loop.h"

double random_between(double least, double most)
{
    uint32_t random = 0;

    RAND_bytes((unsigned char *)&random, sizeof random);
    return least + (most - least) * random / UINT32_MAX;
}

double backoff_wait(const struct backoff_curve *curve, unsigned failures)
{
    double interval = fmin(curve->first * pow(curve->factor, failures - 1.0), curve->longest);

    return interval * (clock_is_set() ? (curve->least + curve->most) / 2 : random_between(curve->least, curve->most));
}
