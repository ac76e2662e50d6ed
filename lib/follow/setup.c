#include "follow/setup.h"

#include "base/key_set.h"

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
    if (link != NULL && table->is_foreign) {
        error_set(err, ERROR_PLAN,
                  "%s watches %s, but PostgreSQL sends no changes for its foreign table %s",
                  link->owner, link->table.sql, table->name);
        return failure_hint(err, "list its ordinary partitions or children under watch");
    }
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
    struct buffer columns = {0};
    for (size_t i = 0; i < link->column_count; i++)
        buffer_printf(&columns, "%s%s", i > 0 ? ", " : "", link->columns[i]);
    FAULT("the replica identity of %s does not give the old value of (%s), which %s needs",
          table->name, buffer_text(&columns), link->owner);
    buffer_free(&columns);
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
static void refuse(struct needs *needs, struct buffer *sql, struct error *err) {
    static const char lead[] = "have an administrator run this, which follow --setup prints too: ";
    if (needs->fault_count > FAULTS_SHOWN)
        buffer_printf(&needs->faults, "; and %zu more", needs->fault_count - FAULTS_SHOWN);
    error_set(err, ERROR_PLAN, "%s", buffer_text(&needs->faults));
    for (size_t i = 1; i < sql->length; i++)
        if (sql->data[i - 1] == ';' && sql->data[i] == '\n')
            sql->data[i] = ' ';
    if (sizeof lead + sql->length <= sizeof err->hint)
        error_hint(err, "%s%.*s", lead, (int)sql->length - 1, sql->data);
    else
        error_hint(err, "follow --setup prints the SQL that an administrator must run");
}

bool setup_check(const struct publication *publication, struct error *err) {
    struct needs needs = {.publication = publication};
    struct buffer sql = {0};
    const bool found = find_needs(&needs, &sql, err), is_ready = found && sql.length == 0;
    if (found && !is_ready)
        refuse(&needs, &sql, err);
    buffer_free(&sql);
    needs_free(&needs);
    return is_ready;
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
    struct buffer row = {0};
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
    buffer_free(&row);
    return ok;
}

/* psql goes on after an error. The transaction keeps it from publishing a table whose replica
 * identity it could not set. The wait for a lock ends before PostgreSQL looks for deadlocks. */
bool setup_script(struct session *session, struct buffer *script, struct error *err) {
    struct watch_links links;
    struct publication publication = {0};
    struct needs needs = {.publication = &publication};
    struct buffer sql = {0};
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
    buffer_free(&sql);
    needs_free(&needs);
    publication_free(&publication);
    links_free(&links);
    return ok;
}
