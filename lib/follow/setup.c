#include "follow/setup.h"

#include "base/key_set.h"

#include <jansson.h>

static const char PUBLICATION_SQL[] =
    "SELECT quote_ident($1), p.xmin, pubinsert AND pubupdate AND pubdelete AND pubtruncate,"
    " to_jsonb(p)->>'pubgencols' = 's'"
    " FROM (SELECT) one LEFT JOIN pg_catalog.pg_publication p ON pubname = $1::name";

/* Row filters and column lists came with PostgreSQL 15. Reading catalog rows as JSON makes them
 * NULL before that. */
#define TABLES_WITH                                                                                \
    "WITH RECURSIVE pub AS ("                                                                      \
    " SELECT * FROM pg_catalog.pg_publication"                                                     \
    " WHERE pubname = ($1::jsonb->>'publication')::name),"                                         \
    " rel AS NOT MATERIALIZED (SELECT c.*, nspname, format('%I.%I', nspname, relname) AS name"     \
    "  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace),"        \
    " listed AS MATERIALIZED (SELECT rel.oid, to_jsonb(t) AS facts"                                \
    "  FROM pg_catalog.pg_publication_tables t"                                                    \
    "  JOIN rel ON nspname = schemaname AND relname = tablename"                                   \
    "  WHERE t.pubname = ($1::jsonb->>'publication')::name),"                                      \
    " entries AS MATERIALIZED (SELECT r.oid, prrelid, prpubid,"                                    \
    "  to_jsonb(r)->>'prattrs' IS NOT NULL AS has_list FROM pg_catalog.pg_publication_rel r),"     \
    " link AS (SELECT n, rel.oid AS top, l->'columns' AS columns, (l->'old')::bool AS needs_old"   \
    "  FROM jsonb_array_elements($1::jsonb->'links') WITH ORDINALITY e(l, n)"                      \
    "  LEFT JOIN rel ON nspname = (l->>'schema')::name AND relname = (l->>'name')::name"           \
    "  UNION ALL SELECT 0, listed.oid, '[]', false FROM listed, pub"                               \
    "  WHERE NOT (pubupdate AND pubdelete)),"                                                      \
    " family AS (SELECT link.*, top AS oid FROM link UNION"                                        \
    "  SELECT n, top, columns, needs_old, inhrelid"                                                \
    "  FROM family JOIN pg_catalog.pg_inherits ON inhparent = family.oid),"                        \
    " member AS (SELECT * FROM family"                                                             \
    "  WHERE n > 0 OR oid NOT IN (SELECT oid FROM family WHERE n > 0 AND oid IS NOT NULL)"         \
    "  UNION SELECT link.*, listed.oid FROM link, pg_partition_ancestors(top) a"                   \
    "  JOIN listed ON listed.oid = a.relid WHERE n > 0)"

/* `carrier` is the published table in whose name a table's changes are sent. A partitioned table
 * is published as a whole only if it has a primary key: else its next partition would have no
 * replica identity, and the application could not update it. */
#define TABLES_FROM                                                                                \
    " FROM member m LEFT JOIN rel c ON c.oid = m.oid LEFT JOIN pub ON true"                        \
    " CROSS JOIN LATERAL (SELECT m.oid || ARRAY(SELECT relid::oid"                                 \
    "  FROM pg_partition_ancestors(m.oid)) AS oids) line"                                          \
    " LEFT JOIN LATERAL (SELECT * FROM listed WHERE oid = ANY(line.oids)"                          \
    "  ORDER BY array_position(line.oids, oid) DESC LIMIT 1) carrier ON true"                      \
    " LEFT JOIN LATERAL (SELECT indrelid AS oid FROM pg_catalog.pg_index JOIN rel"                 \
    "  ON rel.oid = indrelid AND relkind = 'p'"                                                    \
    "  WHERE indrelid = m.top AND indisprimary AND indimmediate) whole ON true"                    \
    " LEFT JOIN rel entry ON entry.oid = coalesce(carrier.oid, whole.oid, m.oid)"                  \
    " LEFT JOIN LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1] AS key FROM "                  \
    "pg_catalog.pg_index"                                                                          \
    "  WHERE indrelid = c.oid AND indimmediate AND indisvalid AND CASE c.relreplident"             \
    "  WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) own ON true"                   \
    " CROSS JOIN LATERAL (SELECT"                                                                  \
    "  (c.relkind = 'r' OR pubviaroot AND c.oid = coalesce(carrier.oid, whole.oid))"               \
    "  AND c.relreplident <> 'f' AND (own.key IS NULL OR needs_old AND NOT columns <@"             \
    "   (SELECT jsonb_agg(attname) FROM pg_catalog.pg_attribute"                                   \
    "   WHERE attrelid = c.oid AND attnum = ANY(own.key))) AS identity) needs"                     \
    " WHERE n > 0 OR carrier.oid IS NOT NULL ORDER BY n, c.name"

enum table_cell {
    LINK,
    OID,
    NAME,
    ENTRY,
    IS_UNLOGGED,
    IS_MISSING,
    LACKS_IDENTITY,
    HAS_ROW_FILTER,
    HAS_COLUMN_LIST,
    HIDES_COLUMN,
    OTHER_LIST,
    GENERATED,
    OTHER_WITHOUT_GENERATED,
    IDENTITY_COLUMNS,
    STAMP,
    CELLS
};

/* With publish_via_partition_root, a partition's TRUNCATE is not sent. It shows as a new file. */
#define TABLES_SELECT                                                                              \
    " SELECT n, c.oid, c.name,"                                                                    \
    " CASE WHEN entry.relkind = 'r' AND entry.relhassubclass THEN 'ONLY ' ELSE '' END"             \
    "  || entry.name,"                                                                             \
    " c.relkind = 'r' AND c.relpersistence = 'u',"                                                 \
    " carrier.oid IS NULL AND (c.relkind = 'r' OR c.oid = whole.oid AND puballtables IS NOT TRUE"  \
    "  AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhparent = c.oid)"                \
    "  AND NOT EXISTS (SELECT FROM entries WHERE prpubid = pub.oid AND prrelid = "                 \
    "ANY(line.oids))),"                                                                            \
    " needs.identity,"                                                                             \
    " facts->>'rowfilter' IS NOT NULL,"                                                            \
    " EXISTS (SELECT FROM entries WHERE prpubid = pub.oid AND prrelid = carrier.oid AND "          \
    "has_list),"                                                                                   \
    " NOT columns <@ (facts->'attnames'),"                                                         \
    " (SELECT min(quote_ident(o.pubname)) FROM entries JOIN pg_catalog.pg_publication o"           \
    "  ON o.oid = prpubid WHERE has_list AND prrelid = ANY(line.oids)"                             \
    "  AND o.oid IS DISTINCT FROM pub.oid AND (o.pubupdate OR o.pubdelete)),"                      \
    " (SELECT string_agg(DISTINCT attgenerated::text, '') FROM pg_catalog.pg_attribute"            \
    "  WHERE attrelid = c.oid AND NOT attisdropped"                                                \
    "  AND current_setting('server_version_num')::int >= 180000"                                   \
    "  AND (c.relreplident = 'f' OR needs.identity OR attnum = ANY(own.key))),"                    \
    " (SELECT min(quote_ident(o.pubname)) FROM pg_catalog.pg_publication o"                        \
    "  WHERE to_jsonb(o)->>'pubgencols' = 'n' AND o.oid IS DISTINCT FROM pub.oid"                  \
    "  AND (o.pubupdate OR o.pubdelete) AND EXISTS (SELECT FROM pg_catalog.pg_publication_tables " \
    "t"                                                                                            \
    "   JOIN rel ON nspname = schemaname AND relname = tablename"                                  \
    "   WHERE t.pubname = o.pubname AND rel.oid = ANY(line.oids))),"                               \
    " (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_catalog.pg_attribute" \
    "  WHERE attrelid = c.oid AND (columns ? attname OR attnum IN (SELECT unnest(indkey)"          \
    "   FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisprimary))),"                      \
    " concat(c.oid, ' ', CASE WHEN carrier.oid <> c.oid THEN c.relfilenode END, ' ',"              \
    "  (SELECT max(oid) FROM entries WHERE prpubid = pub.oid AND prrelid = ANY(line.oids)))"

static char *describe_links(const char *publication, const struct watch_links *links) {
    json_t *list = must(json_array());
    FOR_EACH (link, links->at, links->count) {
        json_t *columns = must(json_array());
        for (size_t j = 0; j < link->column_count; j++)
            json_array_append_new(columns, json_string(link->columns[j]));
        json_array_append_new(list, must(json_pack("{ss ss so sb}", "schema", link->table.schema,
                                                   "name", link->table.name, "columns", columns,
                                                   "old", link->needs_old_rows)));
    }
    json_auto_t *root = must(json_pack("{ss so}", "publication", publication, "links", list));
    return must(json_dumps(root, JSON_COMPACT));
}

static void add_table(struct publication *publication, const struct watch_links *links,
                      struct slice *rest) {
    const char *cells[CELLS];
    for (size_t i = 0; i < CELLS; i++)
        cells[i] = slice_split(rest, '\0').data;
    const size_t link = strtoul(cells[LINK], NULL, 10);
    APPEND(publication->tables, publication->table_count, publication->capacity,
           (struct published_table){.link = link > 0 ? &links->at[link - 1] : NULL,
                                    .oid = (uint32_t)strtoul(cells[OID], NULL, 10),
                                    .name = cells[NAME],
                                    .entry = cells[ENTRY],

                                    .is_unlogged = *cells[IS_UNLOGGED] == 't',
                                    .is_missing = *cells[IS_MISSING] == 't',
                                    .lacks_identity = *cells[LACKS_IDENTITY] == 't',
                                    .has_row_filter = *cells[HAS_ROW_FILTER] == 't',
                                    .has_column_list = *cells[HAS_COLUMN_LIST] == 't',
                                    .hides_column = *cells[HIDES_COLUMN] == 't',
                                    .other_list = cells[OTHER_LIST],
                                    .has_stored = strchr(cells[GENERATED], 's') != NULL,
                                    .has_virtual = strchr(cells[GENERATED], 'v') != NULL,
                                    .other_without_generated = cells[OTHER_WITHOUT_GENERATED],
                                    .identity_columns = cells[IDENTITY_COLUMNS]});
    publication->fingerprint = slice_hash(slice_of(cells[STAMP]), publication->fingerprint);
}

bool publication_load(struct publication *publication, struct session *session,
                      const struct watch_links *links, struct error *err) {
    *publication = (struct publication){0};
    struct arena *arena = &publication->arena;
    const char *name = session->plan->follow.publication;
    struct buffer rows = {0};
    bool ok = pg_fetch(session->pg, PUBLICATION_SQL, name, 4, &rows, err);
    struct slice cells[4];
    parts_split(buffer_move(&rows, arena), LENGTH(cells), cells);
    publication->name = cells[0].data;
    publication->exists = cells[1].length > 0;
    publication->has_all_operations = slice_equal(cells[2], LITERAL("t"));
    publication->has_generated = slice_equal(cells[3], LITERAL("t"));
    publication->fingerprint = slice_hash(cells[1], 0);
    char *parameter = describe_links(name, links);
    const char *sql = arena_printf(arena, "%s%s%s", TABLES_WITH, TABLES_SELECT, TABLES_FROM);
    ok = ok && pg_fetch(session->pg, sql, parameter, CELLS, &rows, err);
    for (struct slice rest = buffer_move(&rows, arena); ok && rest.length > 0;)
        add_table(publication, links, &rest);
    free(parameter);
    return ok;
}

void publication_free(struct publication *publication) {
    free(publication->tables);
    arena_free(&publication->arena);
}

enum { FAULTS_SHOWN = 3 };

/* Statements run in this order. A published table with no replica identity refuses UPDATE and
 * DELETE, and so does one whose column list or options leave out a column of its identity. */
enum stage {
    STAGE_GENERATED,
    STAGE_WITHDRAW,
    STAGE_TABLES,
    STAGE_PUBLISH,
    STAGE_OPERATIONS,
    STAGES
};

struct needs {
    const struct publication *publication;
    struct buffer stages[STAGES];
    struct buffer entries; /* to be published, with commas between them */
    struct buffer faults;
    size_t fault_count;
    bool publishes_generated; /* the publication has to begin to */
    struct key_set seen;
    struct arena arena;
};

/* Two tiers may need the same of one table. */
static bool is_first(struct needs *needs, const char *text) {
    return key_set_add(&needs->seen, slice_of(text), 0);
}

static void add_fault(struct needs *needs, const char *text) {
    if (is_first(needs, text) && ++needs->fault_count <= FAULTS_SHOWN)
        buffer_printf(&needs->faults, "%s%s", needs->fault_count > 1 ? "; " : "", text);
}

static void add_statement(struct needs *needs, enum stage stage, const char *sql) {
    if (is_first(needs, sql))
        buffer_printf(&needs->stages[stage], "%s;\n", sql);
}

#define FAULT(...) add_fault(needs, arena_printf(&needs->arena, __VA_ARGS__))
#define STATEMENT(stage, ...) add_statement(needs, stage, arena_printf(&needs->arena, __VA_ARGS__))

static void publish(struct needs *needs, const struct published_table *table) {
    if (is_first(needs, table->entry))
        buffer_printf(&needs->entries, "%s%s", needs->entries.length > 0 ? ", " : "", table->entry);
}

static bool check_mendable(const struct publication *publication,
                           const struct published_table *table, struct error *err) {
    const struct watch_link *link = table->link;
    if (link != NULL && table->oid == 0)
        return failure(err, ERROR_PLAN, "%s watches %s, which was dropped or renamed", link->owner,
                       link->table.sql);
    if (link == NULL && (table->has_row_filter || table->has_column_list)) {
        error_set(err, ERROR_PLAN,
                  "the publication %s leaves out UPDATE or DELETE, and publishing them could make "
                  "them fail on %s, which it filters",
                  publication->name, table->name);
        return failure_hint(err, "set follow.publication to a name of preheat's own");
    }
    if (table->lacks_identity && table->other_list[0] != '\0') {
        error_set(err, ERROR_PLAN,
                  "%s needs REPLICA IDENTITY FULL, which would make its UPDATE and DELETE fail "
                  "while the publication %s has a column list for it",
                  table->name, table->other_list);
        return failure_hint(err, "remove that column list, or give the table a replica identity "
                                 "USING INDEX that holds the key's columns and is within the list");
    }
    if (table->has_virtual ||
        (table->has_stored && table->lacks_identity && table->other_without_generated[0] != '\0')) {
        error_set(err, ERROR_PLAN,
                  "with REPLICA IDENTITY FULL, publishing %s would make its UPDATE and DELETE "
                  "fail, as %s",
                  table->name,
                  table->has_virtual ? "it has a virtual generated column"
                                     : show("the publication %s leaves out its generated columns",
                                            table->other_without_generated)
                                           .text);
        return failure_hint(err,
                            "make a unique index on NOT NULL columns that include (%s), and run "
                            "ALTER TABLE %s REPLICA IDENTITY USING INDEX with its name",
                            table->identity_columns, table->name);
    }
    return true;
}

static void add_identity_fault(struct needs *needs, const struct published_table *table) {
    const struct watch_link *link = table->link;
    if (link == NULL || link->column_count == 0 || !link->needs_old_rows) {
        FAULT("%s has no replica identity", table->name);
        return;
    }
    SCOPED(buffer) columns = {0};
    for (size_t i = 0; i < link->column_count; i++)
        buffer_printf(&columns, "%s%s", i > 0 ? ", " : "", link->columns[i]);
    FAULT("the replica identity of %s does not give the old value of (%s), which %s needs",
          table->name, buffer_text(&columns), link->owner);
}

static void add_table_needs(struct needs *needs, const struct published_table *table) {
    const struct publication *publication = needs->publication;
    if (table->is_unlogged) {
        FAULT("%s is unlogged, so PostgreSQL sends no changes for it", table->name);
        STATEMENT(STAGE_TABLES, "ALTER TABLE %s SET LOGGED", table->name);
    }
    if (table->lacks_identity) {
        add_identity_fault(needs, table);
        STATEMENT(STAGE_TABLES, "ALTER TABLE %s REPLICA IDENTITY FULL", table->name);
    }
    if (table->has_stored && !publication->has_generated) {
        FAULT("the replica identity of %s has a generated column, which must be published",
              table->name);
        needs->publishes_generated = true;
    }
    if (table->is_missing && publication->exists)
        FAULT("%s is not in the publication %s", table->name, publication->name);
    if (table->has_row_filter)
        FAULT("the publication %s has a row filter for %s", publication->name, table->name);
    if (table->hides_column)
        FAULT("the column list of the publication %s hides a column of %s that %s needs",
              publication->name, table->name, table->link->owner);
    const bool list_is_in_the_way =
        table->has_column_list && (table->lacks_identity || !publication->has_all_operations);
    const bool withdraws = table->has_row_filter || table->hides_column || list_is_in_the_way;
    if (withdraws)
        STATEMENT(STAGE_WITHDRAW, "ALTER PUBLICATION %s DROP TABLE %s", publication->name,
                  table->entry);
    if (withdraws || table->is_missing)
        publish(needs, table);
}

static bool find_needs(struct needs *needs, struct buffer *sql, struct error *err) {
    const struct publication *publication = needs->publication;
    if (!publication->exists) {
        FAULT("there is no publication %s", publication->name);
    } else if (!publication->has_all_operations) {
        FAULT("the publication %s does not publish all of INSERT, UPDATE, DELETE and TRUNCATE",
              publication->name);
        STATEMENT(STAGE_OPERATIONS,
                  "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')",
                  publication->name);
    }
    for (size_t i = 0; i < publication->table_count; i++) {
        if (!check_mendable(publication, &publication->tables[i], err))
            return false;
        add_table_needs(needs, &publication->tables[i]);
    }
    const char *entries = buffer_text(&needs->entries);
    if (publication->exists && needs->publishes_generated)
        STATEMENT(STAGE_GENERATED, "ALTER PUBLICATION %s SET (publish_generated_columns = stored)",
                  publication->name);
    if (!publication->exists)
        STATEMENT(STAGE_PUBLISH, "CREATE PUBLICATION %s%s%s%s", publication->name,
                  *entries != '\0' ? " FOR TABLE " : "", entries,
                  needs->publishes_generated ? " WITH (publish_generated_columns = stored)" : "");
    else if (*entries != '\0')
        STATEMENT(STAGE_PUBLISH, "ALTER PUBLICATION %s ADD TABLE %s", publication->name, entries);
    for (size_t i = 0; i < STAGES; i++)
        buffer_add(sql, buffer_slice(&needs->stages[i]));
    return true;
}

static void needs_free(struct needs *needs) {
    for (size_t i = 0; i < STAGES; i++)
        buffer_free(&needs->stages[i]);
    buffer_free(&needs->entries);
    buffer_free(&needs->faults);
    key_set_free(&needs->seen);
    arena_free(&needs->arena);
}

/* SQL that was cut short could do harm, so the hint has all of it or none. */
static bool refuse(struct needs *needs, struct buffer *sql, struct error *err) {
    static const char lead[] = "have an administrator run this, which follow --setup prints too: ";
    if (needs->fault_count > FAULTS_SHOWN)
        buffer_printf(&needs->faults, "; and %zu more", needs->fault_count - FAULTS_SHOWN);
    error_set(err, ERROR_PLAN, "%s", buffer_text(&needs->faults));
    for (size_t i = 1; i < sql->length; i++)
        if (sql->data[i - 1] == ';' && sql->data[i] == '\n')
            sql->data[i] = ' ';
    if (sizeof lead + sql->length <= sizeof err->hint)
        return failure_hint(err, "%s%.*s", lead, (int)sql->length - 1, sql->data);
    return failure_hint(err, "follow --setup prints the SQL that an administrator must run");
}

bool setup_check(const struct publication *publication, struct error *err) {
    SCOPED(needs) needs = {.publication = publication};
    SCOPED(buffer) sql = {0};
    return find_needs(&needs, &sql, err) && (sql.length == 0 || refuse(&needs, &sql, err));
}

/* Amazon RDS grants replication through a role of its own. */
static const char SERVER_SQL[] =
    "SELECT current_setting('wal_level') <> 'logical',"
    " current_setting('max_replication_slots') = '0', current_setting('max_wal_senders') = '0',"
    " CASE WHEN rolsuper OR rolreplication THEN NULL"
    "  WHEN to_regrole('rds_replication') IS NULL"
    "  THEN format('ALTER ROLE %I REPLICATION', rolname)"
    "  WHEN NOT pg_has_role(oid, to_regrole('rds_replication')::oid, 'member')"
    "  THEN format('GRANT rds_replication TO %I', rolname) END"
    " FROM pg_catalog.pg_roles WHERE rolname = session_user";

/* It is the primary, and the role in its URL, that the changes are read from. */
static bool add_server_needs(struct session *session, struct buffer *script, struct error *err) {
    static const char *const settings[] = {"wal_level = logical", "max_replication_slots = 10",
                                           "max_wal_senders = 10"};
    struct pg_settings primary = session->pg_settings;
    if (!setting_get(&session->plan->postgres.primary_url, &primary.url, err))
        return false;
    struct postgres *pg =
        primary.url != NULL ? postgres_open(&primary, &session->loop, err) : session->pg;
    SCOPED(buffer) row = {0};
    const bool ok = pg != NULL && pg_fetch(pg, SERVER_SQL, NULL, LENGTH(settings) + 1, &row, err);
    struct slice cells[LENGTH(settings) + 1];
    parts_split(buffer_slice(&row), LENGTH(cells), cells);
    const size_t start = script->length;
    for (size_t i = 0; ok && i < LENGTH(settings); i++)
        if (slice_equal(cells[i], LITERAL("t")))
            buffer_printf(script, "ALTER SYSTEM SET %s;\n", settings[i]);
    if (script->length > start)
        buffer_add(script, LITERAL("-- Then restart PostgreSQL. On RDS, set "
                                   "rds.logical_replication instead,\n"
                                   "-- and on Cloud SQL cloudsql.logical_decoding.\n"));
    if (ok && cells[LENGTH(settings)].length > 0)
        buffer_printf(script, "%s;\n", cells[LENGTH(settings)].data);
    if (pg != session->pg)
        postgres_close(pg);
    return ok;
}

/* psql goes on after an error. The transaction keeps it from publishing a table whose replica
 * identity it could not set. The wait for a lock ends before PostgreSQL looks for deadlocks. */
bool setup_script(struct session *session, struct buffer *script, struct buffer *watched,
                  struct error *err) {
    struct watch_links links;
    SCOPED(publication) publication = {0};
    SCOPED(needs) needs = {.publication = &publication};
    SCOPED(buffer) sql = {0};
    const bool ok = links_find(&links, session, err) &&
                    publication_load(&publication, session, &links, err) &&
                    find_needs(&needs, &sql, err) && add_server_needs(session, script, err);
    if (ok && sql.length > 0)
        buffer_printf(script,
                      "BEGIN;\n"
                      "-- The application waits behind these locks. If one times out, run this "
                      "again.\n"
                      "SET LOCAL lock_timeout = '500ms';\n%sCOMMIT;\n",
                      buffer_text(&sql));
    buffer_add(watched, buffer_slice(&links.description));
    links_free(&links);
    return ok;
}
