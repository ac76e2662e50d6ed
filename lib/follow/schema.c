#include "follow/schema.h"

/* Preparing a query locks each table and view that it names, however deeply. */
static const char LOCKED_SQL[] =
    "SELECT string_agg(',' || relation, '' ORDER BY relation) FROM pg_catalog.pg_locks"
    " WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation' AND relation >= 16384";

/* Any change gives a catalog row a new xmin, also one that is undone before the next look. Enums,
 * composite types, text search, functions and publications count for all targets, since a plan does
 * not show which it uses. With no change in a table, its name may come to mean another, and the
 * role may see other rows. */
// clang-format off
#define VERSIONS_IN(catalog, condition) \
    ", ' ', (SELECT count(*) || ':' || sum(xmin::text::int8) FROM pg_catalog." catalog " WHERE " condition ")"
static const char STAMPS_SQL[] =
    "SELECT CASE WHEN cardinality(oids) > 0 THEN concat(''"
    VERSIONS_IN("pg_class", "oid = ANY(oids)")
    VERSIONS_IN("pg_attribute", "attrelid = ANY(oids)")
    VERSIONS_IN("pg_rewrite", "ev_class = ANY(oids)")
    VERSIONS_IN("pg_inherits", "inhparent = ANY(oids) OR inhrelid = ANY(oids)")
    VERSIONS_IN("pg_policy", "polrelid = ANY(oids)")
    VERSIONS_IN("pg_db_role_setting", "setrole IN (0, to_regrole(quote_ident(session_user))) AND setdatabase IN"
        " (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()))")
    ", current_schemas(false), ARRAY(SELECT (to_regclass(quote_ident(relname))::oid, row_security_active(oid))"
    "  FROM pg_catalog.pg_class WHERE oid = ANY(oids) ORDER BY oid)"
    ", ARRAY(SELECT granted FROM pg_catalog.pg_policy, unnest(polroles) granted"
    "  WHERE polrelid = ANY(oids) AND granted <> 0 AND pg_has_role(granted, 'USAGE') ORDER BY granted)"
    VERSIONS_IN("pg_enum", "true")
    VERSIONS_IN("pg_attribute", "attrelid = ANY(ARRAY(SELECT oid FROM pg_catalog.pg_class WHERE relkind = 'c'))")
    VERSIONS_IN("pg_ts_config_map", "true")
    VERSIONS_IN("pg_ts_dict", "true")
    VERSIONS_IN("pg_proc", "oid >= 16384")
    VERSIONS_IN("pg_publication", "true")
    VERSIONS_IN("pg_publication_rel", "true")
    VERSIONS_IN("pg_depend", "classid = to_regclass('pg_catalog.pg_publication_namespace')")
    ") END FROM jsonb_array_elements(('[' || $1 || ']')::jsonb) WITH ORDINALITY e(list, n),"
    " LATERAL (WITH RECURSIVE rel(oid) AS ("
    "  SELECT jsonb_array_elements_text(list - 0)::oid UNION SELECT more.oid FROM rel, LATERAL ("
    "   SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = rel.oid UNION ALL"
    "   SELECT typrelid FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid"
    "   WHERE attrelid = rel.oid AND typrelid <> 0) more(oid))"
    "  SELECT ARRAY(SELECT oid FROM rel) AS oids OFFSET 0) found ORDER BY n";
// clang-format on

bool schema_add(struct schema *schema, struct postgres *pg, const struct pg_description *query,
                const char *tables, struct error *err) {
    SCOPED(buffer) locked = {0};
    struct pg_query locks = {
        .sql = LOCKED_SQL, .cell_count = 1, .expected = query, .into = &locked};
    if (query != NULL && !pg_run(pg, &locks, err))
        return false;
    buffer_printf(&schema->relations, "%s[0%s%s]", schema->relations.length > 0 ? "," : "",
                  buffer_text(&locked), tables);
    return true;
}

bool schema_take_stamps(const struct schema *schema, struct postgres *pg, struct buffer *stamps,
                        struct error *err) {
    SCOPED(buffer) relations = {0};
    buffer_add(&relations, buffer_slice(&schema->relations));
    return pg_fetch(pg, STAMPS_SQL, buffer_text(&relations), 1, stamps, err);
}

void schema_free(struct schema *schema) {
    buffer_free(&schema->relations);
    buffer_free(&schema->stamps);
}
