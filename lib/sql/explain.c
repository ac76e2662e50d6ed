#include "sql/explain.h"

/* A node's line ends as in (cost=0.29..8.31 rows=1 width=4), and the first is the whole plan's. */
bool planner_estimate_read(struct planner_estimate *estimate, struct slice line) {
    const char *costs = memmem(line.data, line.length, "  (cost=", strlen("  (cost="));
    const char *total = costs != NULL ? strstr(costs, "..") : NULL;
    const char *rows = total != NULL ? strstr(total, "rows=") : NULL;
    if (rows != NULL && !estimate->is_known)
        *estimate = (struct planner_estimate){true, strtod(total + strlen(".."), NULL),
                                              strtod(rows + strlen("rows="), NULL)};
    return rows != NULL;
}
