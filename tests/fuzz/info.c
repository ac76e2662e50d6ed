/* The input is a reply to INFO. */
#include "target.h"

#include "protocol/info.h"

#include <math.h>

void fuzz_one(struct slice input) {
    struct info info;
    info_parse(&info, input);
    const double figures[] = {info.hits,       info.misses,      info.evictions, info.flushes,
                              info.max_memory, info.replica_lag, info_cpu(&info)};
    for (size_t i = 0; i < LENGTH(figures); i++)
        assert(isnan(figures[i]) || (isfinite(figures[i]) && figures[i] >= 0));
    assert(info.replica_count <= INFO_MAX_REPLICAS);
    for (size_t i = 0; i < info.replica_count; i++)
        assert(info.replicas[i].port > 0);
    assert(info_continues(&info, &info));
}
