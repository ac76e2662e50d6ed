/* When keys expire, which is when the database gets their misses. */
#pragma once

#include "report/report.h"
#include "ttl/cliffs.h"

/* `seconds` maps Unix seconds to keys. The result gives the time now, and the avoided windows. */
json_t *forecast_json(const struct number_map *seconds, const struct result *result);
void forecast_print(FILE *out, const char *title, const struct number_map *seconds,
                    const struct result *result);
json_t *cliffs_json(const struct cliff *found, size_t count, const struct result *result);
void cliffs_print(FILE *out, const struct cliff *found, size_t count, const struct result *result);
