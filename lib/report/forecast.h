/* When keys expire, which is when the database gets their misses. */
#pragma once

#include "report/report.h"

/* `seconds` maps Unix seconds to keys. The result gives the time now, and the avoided windows. */
json_t *forecast_json(const struct number_map *seconds, const struct result *result);
void forecast_print(FILE *out, const char *title, const struct number_map *seconds,
                    const struct result *result);
