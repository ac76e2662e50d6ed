/* Figures as people type them. Each fails with ERROR_PLAN and says what it expected. */
#pragma once

#include "base/error.h"

/* A share of something else, or a quantity of its own. */
struct amount {
    double value;
    bool is_share;
};

static inline double amount_of(struct amount amount, double whole) {
    return amount.is_share ? amount.value * whole : amount.value;
}

bool parse_count(const char *text, uint64_t *count, struct error *err);    /* 50000, 50_000 */
bool parse_duration(const char *text, double *seconds, struct error *err); /* 500ms, 1h30m, 90 */
bool parse_share(const char *text, double *share, struct error *err);      /* 0.2, 20% */
bool parse_size(const char *text, uint64_t *bytes, struct error *err);     /* 512KiB, 1MB */
/* A share, or a duration that has a unit. */
bool parse_share_or_duration(const char *text, struct amount *amount, struct error *err);
/* A share, or a whole number. */
bool parse_share_or_count(const char *text, struct amount *amount, struct error *err);
/* 10% or 10, as 10. A bare fraction could mean either, and is refused. */
bool parse_percent(const char *text, double *percent, struct error *err);
