/* What PostgreSQL's EXPLAIN says of a statement. */
#pragma once

#include "base/bytes.h"

/* Zero is before the first line. */
struct planner_estimate {
    bool is_known;
    double cost, rows; /* of the whole statement */
};

/* Takes each line in turn, with a NUL after it. Returns whether the line is a node of the plan. */
bool planner_estimate_read(struct planner_estimate *estimate, struct slice line);
