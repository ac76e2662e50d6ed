#include "postgres/replication_slot.h"

#include "base/log.h"
#include "postgres/replication.h"

enum slot_state { SLOT_ABSENT, SLOT_USABLE, SLOT_LOST };

/* Replication commands know no backslash escapes, so libpq's quoting does not suit them. */
static void add_doubling(struct buffer *command, const char *text, const char *quotes) {
    for (; *text != '\0'; text++) {
        if (strchr(quotes, *text) != NULL)
            buffer_add_char(command, *text);
        buffer_add_char(command, *text);
    }
}

static bool run_on_slot(struct walsender *sender, const char *verb, const char *name,
                        const char *options, const char *slow_notice, struct error *err) {
    struct buffer command = {0};
    buffer_printf(&command, "%s \"", verb);
    add_doubling(&command, name, "\"");
    buffer_printf(&command, "\" %s", options);
    const bool ok = walsender_run(sender, buffer_text(&command), slow_notice, err);
    buffer_free(&command);
    return ok;
}

/* Fails for a slot that belongs to something else. */
static bool find_slot(struct walsender *sender, struct replication_slot *slot,
                      enum slot_state *state, struct error *err) {
    enum { PLUGIN, DATABASE, CONFIRMED, IS_LOST, IS_OURS };
    char *name = must(PQescapeLiteral(sender->connection, slot->name, strlen(slot->name)));
    struct buffer sql = {0};
    /* to_jsonb reads the columns that older servers lack. */
    buffer_printf(&sql,
                  "SELECT plugin, database, confirmed_flush_lsn, to_jsonb(s)->>'wal_status' = "
                  "'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL, database = "
                  "current_database() FROM pg_catalog.pg_replication_slots s WHERE slot_name = %s",
                  name);
    const bool ok = walsender_run(sender, buffer_text(&sql), NULL, err);
    buffer_free(&sql);
    PQfreemem(name);
    *state = SLOT_ABSENT;
    if (!ok || PQntuples(sender->result) == 0)
        return ok;
    *state = *walsender_cell(sender, IS_LOST) == 't' ? SLOT_LOST : SLOT_USABLE;
    slot->confirmed = wal_position(walsender_cell(sender, CONFIRMED));
    const char *plugin = walsender_cell(sender, PLUGIN);
    if (*plugin == '\0')
        error_set(err, ERROR_PLAN, "the slot \"%s\" is a physical one, for a standby", slot->name);
    else if (strcmp(plugin, "pgoutput") != 0)
        error_set(err, ERROR_PLAN, "the slot \"%s\" uses the plugin %s, and not pgoutput",
                  slot->name, plugin);
    else if (*walsender_cell(sender, IS_OURS) != 't')
        error_set(err, ERROR_PLAN, "the slot \"%s\" belongs to the database \"%s\"", slot->name,
                  walsender_cell(sender, DATABASE));
    else
        return true;
    return failure_hint(err, "it belongs to something else; give follow.slot another name");
}

static bool drop_slot(struct walsender *sender, const char *name, struct error *err) {
    return run_on_slot(sender, "DROP_REPLICATION_SLOT", name, "", NULL, err);
}

bool replication_slot_find(struct walsender *sender, struct replication_slot *slot,
                           struct error *err) {
    enum slot_state state = SLOT_ABSENT;
    if (!slot->is_temporary && !find_slot(sender, slot, &state, err))
        return false;
    slot->is_new = state != SLOT_USABLE;
    if (state != SLOT_LOST)
        return true;
    log_line(LOG_WARNING,
             "PostgreSQL has given up the WAL of the slot \"%s\", as max_slot_wal_keep_size "
             "allows; making the slot again",
             slot->name);
    return drop_slot(sender, slot->name, err);
}

bool replication_slot_make(struct walsender *sender, struct replication_slot *slot,
                           struct error *err) {
    if (!run_on_slot(sender, "CREATE_REPLICATION_SLOT", slot->name,
                     slot->is_temporary ? "TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT"
                                        : "LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                     "PostgreSQL makes the slot only once its open transactions have ended; they "
                     "are the rows of pg_stat_activity that have a backend_xid",
                     err))
        return failure_in(err, "cannot make the slot \"%s\"", slot->name);
    slot->confirmed = wal_position(walsender_cell(sender, 1));
    return true;
}

bool replication_slot_start(struct walsender *sender, const char *name, const char *publication,
                            uint64_t position, struct error *err) {
    struct buffer options = {0};
    buffer_printf(&options, "LOGICAL %X/%X (proto_version '1', publication_names '\"",
                  (unsigned)(position >> 32), (unsigned)position);
    add_doubling(&options, publication, "\"'");
    buffer_add(&options, LITERAL("\"')"));
    const bool ok =
        run_on_slot(sender, "START_REPLICATION SLOT", name, buffer_text(&options), NULL, err);
    buffer_free(&options);
    return ok;
}

bool replication_drop_slot(const struct replication_settings *settings, struct loop *loop,
                           bool *existed, struct error *err) {
    struct walsender sender = {.settings = &settings->server, .loop = loop};
    enum slot_state state = SLOT_ABSENT;
    const bool ok =
        walsender_connect(&sender, err) &&
        find_slot(&sender, &(struct replication_slot){.name = settings->slot}, &state, err) &&
        (state == SLOT_ABSENT || drop_slot(&sender, settings->slot, err));
    *existed = state != SLOT_ABSENT;
    walsender_close(&sender);
    return ok;
}
