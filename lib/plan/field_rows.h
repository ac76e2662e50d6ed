/* What the tables in fields.c and tier_fields.c share. */
#pragma once

#include "plan/fields.h"

/* A row for the member `name` of struct OWNER. */
#define ROW(member, kind, ...)                                                                     \
    {                                                                                              \
        .name = #member, .type = FIELD_##kind, .offset = offsetof(struct OWNER, member),           \
        .help = __VA_ARGS__                                                                        \
    }
#define CHOICES(...)                                                                               \
    .choices = (const char *const[]) {                                                             \
        __VA_ARGS__, NULL                                                                          \
    }
#define FIELDS(table) .fields = (table), .count = LENGTH(table), .size = sizeof(struct OWNER)

/* The sections that both a plan and a tier have. */
extern const struct section tls_section, ttl_section, write_section, refresh_section, cache_section;

extern const struct section tier_section, bloom_section;
