/* What an administrator must do before a plan can be followed. preheat runs none of it. */
#pragma once

#include "follow/links.h"

/* How the publication and the watched tables stand in the catalog at one moment. */
/* A watched table, one of its partitions or children, or the partitioned table in whose name its
 * changes are sent. Names are quoted for SQL. */
struct published_table {
    /* NULL for a table that nothing watches. These are listed only while the publication leaves
     * out UPDATE or DELETE, since publishing those concerns them too. */
    const struct watch_link *link;
    uint32_t oid; /* 0 if the link's table is gone */
    const char *name;
    const char *entry; /* what ALTER PUBLICATION must name to add or drop it */
    bool is_unlogged;
    bool is_missing; /* from the publication */
    bool lacks_identity;
    bool has_row_filter, has_column_list, hides_column;
    const char *other_list; /* another publication that has a column list for it, or "" */
    /* From PostgreSQL 18, UPDATE and DELETE fail while a publication leaves out a generated column
     * of the replica identity. These are of the identity that the table has, or is to get. */
    bool has_stored, has_virtual;
    const char *other_without_generated; /* another publication that does so, or "" */
    const char *identity_columns;        /* those that an index needs, to be the identity */
};

struct publication {
    const char *name;
    bool exists, has_all_operations, has_generated;
    struct published_table *tables;
    size_t table_count, capacity;
    /* Differs once rows may have come or gone with no message, or messages may have been lost. */
    uint64_t fingerprint;
    struct arena arena;
};

/* `links` must outlive `publication`. Call publication_free either way. */
bool publication_load(struct publication *publication, struct session *session,
                      const struct watch_links *links, struct error *err);
void publication_free(struct publication *publication);

/* `follow --setup`. Adds a script for psql to `script`, or nothing if nothing is missing. Fails
 * with ERROR_PLAN for what SQL cannot safely put right. Needs session->pg. `watched` gets the
 * links' description. */
bool setup_script(struct session *session, struct buffer *script, struct buffer *watched,
                  struct error *err);
/* Fails with ERROR_PLAN, and the SQL in the hint, unless every change that is needed is sent. */
bool setup_check(const struct publication *publication, struct error *err);
