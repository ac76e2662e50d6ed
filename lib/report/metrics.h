#pragma once

#include "base/bytes.h"

#include <jansson.h>

/* A JSON report in Prometheus's text format. Every metric is a gauge with no timestamp, as the
 * textfile collector and the Pushgateway want. */
void metrics_render(struct buffer *out, json_t *report, double unix_time);
