#include "follow/publication.h"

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

enum cell {
    LINK,
    OID,
    NAME,
    ENTRY,
    IS_FOREIGN,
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
    " c.relkind = 'f', c.relkind = 'r' AND c.relpersistence = 'u',"                                \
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
    for (size_t i = 0; i < links->count; i++) {
        const struct watch_link *link = &links->at[i];
        json_t *columns = must(json_array());
        for (size_t j = 0; j < link->column_count; j++)
            json_array_append_new(columns, json_string(link->columns[j]));
        json_array_append_new(list, must(json_pack("{ss ss so sb}", "schema", link->table.schema,
                                                   "name", link->table.name, "columns", columns,
                                                   "old", link->needs_old_rows)));
    }
    json_t *root = must(json_pack("{ss so}", "publication", publication, "links", list));
    char *text = must(json_dumps(root, JSON_COMPACT));
    json_decref(root);
    return text;
}

static void add_table(struct publication *publication, const struct watch_links *links,
                      struct slice *rest) {
    const char *cells[CELLS];
    for (size_t i = 0; i < CELLS; i++)
        cells[i] = slice_split(rest, '\0').data;
    const size_t link = strtoul(cells[LINK], NULL, 10);
    publication->tables = grow(publication->tables, publication->table_count,
                               &publication->capacity, sizeof *publication->tables);
    publication->tables[publication->table_count++] =
        (struct published_table){.link = link > 0 ? &links->at[link - 1] : NULL,
                                 .oid = (uint32_t)strtoul(cells[OID], NULL, 10),
                                 .name = cells[NAME],
                                 .entry = cells[ENTRY],
                                 .is_foreign = *cells[IS_FOREIGN] == 't',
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
                                 .identity_columns = cells[IDENTITY_COLUMNS]};
    publication->fingerprint = slice_hash(slice_of(cells[STAMP]), publication->fingerprint);
}

bool publication_load(struct publication *publication, struct session *session,
                      const struct watch_links *links, struct error *err) {
    *publication = (struct publication){0};
    struct arena *arena = &publication->arena;
    const char *name = session->plan->follow.publication;
    struct buffer rows = {0};
    bool ok = pg_fetch(session->pg, PUBLICATION_SQL, name, 4, &rows, err);
    if (ok) {
        struct slice cells[4];
        parts_split(arena_slice(arena, buffer_slice(&rows)), LENGTH(cells), cells);
        publication->name = cells[0].data;
        publication->exists = cells[1].length > 0;
        publication->has_all_operations = slice_equal(cells[2], LITERAL("t"));
        publication->has_generated = slice_equal(cells[3], LITERAL("t"));
        publication->fingerprint = slice_hash(cells[1], 0);
    }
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
