#include "ttl/expired.h"

#include <math.h>

enum { FORECAST_PARTS = 1000, GRAINS_A_TTL = 256 };

double expired_forecast(const struct ttl_rule *rule, double keys, double from, double to,
                        double end) {
    const struct ttl_range range = ttl_rule_range(rule);
    double width = (double)(range.high - range.low + 1), shares = 0;
    if (rule->max_expiries_per_second > 0)
        width = fmax(width, keys / (double)rule->max_expiries_per_second - (to - from));
    for (int part = 0; part < FORECAST_PARTS; part++) {
        const double written = from + (to - from) * (part + 0.5) / FORECAST_PARTS;
        const double earliest = fmax(written + (double)range.low, (double)rule->hold_until);
        shares += fmin(fmax(ceil(end - earliest), 0) / fmax(width, 1), 1);
    }
    return keys * shares / FORECAST_PARTS;
}

void expired_note(struct number_map *expiries, const struct expiry *expiry) {
    const uint64_t grain_ms = (uint64_t)expiry->ttl * 1000 / GRAINS_A_TTL;
    const uint64_t low_bits = (UINT64_MAX >> 1) >> __builtin_clzll(grain_ms | 1);
    ++*number_map_at(expiries, (uint64_t)expiry->at_ms | low_bits);
}

uint64_t expired_count(const struct number_map *expiries, double now) {
    uint64_t count = 0;
    for (size_t slot = 0; slot < expiries->capacity; slot++)
        if (expiries->values[slot] > 0 && (double)expiries->keys[slot] < now * 1000)
            count += expiries->values[slot];
    return count;
}
