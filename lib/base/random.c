#include "base/random.h"

#include <stdlib.h>
#include <unistd.h>

uint64_t random_entropy(void) {
    uint64_t value;
    if (getentropy(&value, sizeof value) != 0)
        abort();
    return value;
}

uint64_t random_mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

uint64_t random_next(struct random *random) {
    return random_mix(random->state += 0x9e3779b97f4a7c15);
}

uint64_t random_below(struct random *random, uint64_t bound) {
    return random_next(random) % bound;
}

double random_share(struct random *random) {
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

double golden_share(double start, uint64_t turn) {
    const double share = start + (double)((turn * 0x9e3779b97f4a7c15) >> 11) * 0x1p-53;
    return share < 1 ? share : share - 1;
}
