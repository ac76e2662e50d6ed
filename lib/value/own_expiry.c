#include "value/own_expiry.h"

#include <math.h>

double value_stamp(struct slice bytes, double now, double end, struct arena *arena) {
    struct datum map;
    if (!codec_read(&(struct value_rule){.format = FORMAT_JSON}, bytes, arena, &map) ||
        map.kind != DATUM_MAP || map.count != 4)
        return NAN;
    for (size_t i = 0; i < map.count; i += 2) {
        const struct slice name = map.items[i].text;
        int64_t number;
        if (map.items[i + 1].kind != DATUM_INTEGER || !datum_as_int64(&map.items[i + 1], &number) ||
            !(map.items[3 - i].kind >= DATUM_LIST || slice_equal(name, LITERAL("expires")) ||
              slice_equal(name, LITERAL("expireAt"))))
            continue;
        const double stamp = (double)number / ((double)number > 100 * now ? 1000 : 1);
        if (stamp > now && stamp <= end)
            return stamp;
    }
    return NAN;
}

bool value_has_own_expiry(struct slice bytes, double now, double end) {
    static const double CLOCKS_DIFFER = 5;
    SCOPED(arena) scratch = {0};
    for (size_t i = 0; bytes.length > 0 && framework_names[i] != NULL; i++)
        if (frameworks[i]->has_expiry != NULL && frameworks[i]->has_expiry(bytes, &scratch))
            return true;
    return !isnan(value_stamp(bytes, now, end + CLOCKS_DIFFER, &scratch));
}
