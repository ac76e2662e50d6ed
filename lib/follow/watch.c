#include "follow/watch.h"

#include "base/log.h"
#include "base/spool.h"
#include "follow/links.h"
#include "follow/setup.h"

/* The changed rows of a table with a watch.query, until that query has given their keys. */

/* Zero is an empty backlog. */
struct query_backlog {
    struct parts_queue {
        struct spool spool;
        uint64_t offset; /* of the first that is left */
        size_t count;
    } rows,       /* primary keys */
        keys;     /* what the query has given, until it is marked */
    size_t batch; /* how many the next query gets; 0 before the first */
};

/* One row can stand for very many keys, so a batch is sized by what the one before it gave. */
enum { FIRST_BATCH = 16, LARGEST_BATCH = 1000, MARKS_WANTED = 10000 };

struct marking {
    const struct watch_link *link;
    struct parts_queue *keys;
    struct buffer parts;
};

static bool queue_add(struct parts_queue *queue, struct slice parts, struct error *err) {
    if (!spool_add(&queue->spool, parts, err))
        return false;
    queue->count++;
    return true;
}

/* Drops the first `count` records, which end at `offset`. */
static void queue_drop(struct parts_queue *queue, size_t count, uint64_t offset) {
    queue->count -= count;
    queue->offset = queue->count > 0 ? offset : 0;
    if (queue->count == 0)
        spool_clear(&queue->spool);
}

static bool keep_key(void *context, const struct slice *cells, struct error *err) {
    struct marking *marking = context;
    const struct watch_link *link = marking->link;
    marking->parts.length = 0;
    for (size_t i = 0; i < link->key_cell_count; i++) {
        if (cells[link->key_cells[i]].data == NULL)
            return true;
        parts_join(&cells[link->key_cells[i]], 1, &marking->parts);
    }
    return queue_add(marking->keys, buffer_slice(&marking->parts), err);
}

/* Runs the link's query for a batch of the rows, and moves them on as keys. */
static bool query_backlog_run(struct query_backlog *backlog, const struct watch_link *link,
                              struct postgres *pg, struct error *err) {
    const size_t batch = MAX(backlog->batch, FIRST_BATCH), count = MIN(backlog->rows.count, batch);
    SCOPED(arrays) arrays = {.count = link->column_count};
    uint64_t offset = backlog->rows.offset;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct slice parts;
        if ((ok = spool_read(&backlog->rows.spool, &offset, &parts, err)))
            arrays_add(&arrays, parts);
    }
    const char *params[TEMPLATE_MAX_NAMES];
    arrays_close(&arrays, params);
    struct marking marking = {link, &backlog->keys, {0}};
    struct pg_query query = {.sql = link->query.body,
                             .params = params,
                             .param_count = link->column_count,
                             .cell_count = link->query.description.columns.count,
                             .on_row = keep_key,
                             .context = &marking};
    ok = ok && pg_run(pg, &query, err);
    buffer_free(&marking.parts);
    if (!ok)
        return error_is_about_query(err, &query) &&
               failure_in(err, "%s: watch.query for %s", link->owner, link->table.sql);
    backlog->batch = MIN(MIN(batch * 4, LARGEST_BATCH), count * MARKS_WANTED / (query.rows + 1));
    queue_drop(&backlog->rows, count, offset);
    return true;
}

/* Moves about `*room` bytes of keys to `marks`, and subtracts what it moved from `*room`. */
static bool query_backlog_mark(struct query_backlog *backlog, const struct watch_link *link,
                               struct pending *marks, size_t *room, struct error *err) {
    size_t count = 0;
    uint64_t offset = backlog->keys.offset;
    for (; count < backlog->keys.count && offset - backlog->keys.offset < *room; count++) {
        struct slice parts;
        if (!spool_read(&backlog->keys.spool, &offset, &parts, err))
            return false;
        pending_add(marks, (struct mark){link->target, parts, MARK_KEY});
    }
    *room -= MIN(*room, offset - backlog->keys.offset);
    queue_drop(&backlog->keys, count, offset);
    return true;
}

static void query_backlog_free(struct query_backlog *backlog) {
    spool_free(&backlog->rows.spool);
    spool_free(&backlog->keys.spool);
}

/* Where a link's columns lie in the rows of one relation. */
struct binding {
    const struct watch_link *link;
    size_t cells[TEMPLATE_MAX_NAMES];
    bool is_usable; /* else the relation's changes do not tell the key */
};

/* A table as the stream last described it. That may be older or newer than the catalog. */
struct relation {
    uint32_t oid;
    struct buffer description; /* the bytes of its columns */
    size_t column_count;
    struct binding *bindings;
    size_t binding_count, capacity;
    size_t cells_needed; /* from the start of a row */
};

struct watch {
    struct session *session;
    struct pending *marks;
    bool *has_gap;
    struct watch_links links;
    struct query_backlog *backlogs; /* one for each link */
    struct publication publication;
    struct relation *relations;
    size_t relation_count, capacity;
    struct number_map relation_numbers; /* from 1, by OID */
    bool needs_review;                  /* the stream told of something that the catalog had not */
    struct pgoutput_cell *cells;        /* room for an old row and a new one */
    size_t widest;
    struct buffer old_parts, new_parts;
};

static struct binding bind_link(struct relation *relation, const struct watch_link *link) {
    struct binding binding = {.link = link};
    struct pgoutput_list columns = {relation->column_count, buffer_slice(&relation->description)};
    struct pgoutput_column column;
    size_t found = 0;
    for (size_t cell = 0; pgoutput_next_column(&columns, &column); cell++) {
        for (size_t i = 0; i < link->column_count; i++) {
            if (strcmp(column.name, link->columns[i]) != 0)
                continue;
            binding.cells[i] = cell;
            found += column.is_identity || !link->needs_old_rows;
            relation->cells_needed = MAX(relation->cells_needed, cell + 1);
        }
    }
    binding.is_usable = found == link->column_count;
    return binding;
}

static void bind_relation(struct watch *watch, struct relation *relation) {
    relation->binding_count = relation->cells_needed = 0;
    for (size_t i = 0; i < watch->publication.table_count; i++) {
        const struct published_table *table = &watch->publication.tables[i];
        if (table->oid != relation->oid || table->link == NULL)
            continue;
        APPEND(relation->bindings, relation->binding_count, relation->capacity,
               bind_link(relation, table->link));
    }
    if (relation->cells_needed > watch->widest) {
        watch->widest = relation->cells_needed;
        free(watch->cells);
        watch->cells = allocate(2 * watch->widest, sizeof *watch->cells);
    }
}

static void take_relation(struct watch *watch, const struct pgoutput_message *message) {
    uint32_t *number = number_map_at(&watch->relation_numbers, message->relation);
    if (*number == 0) {
        APPEND(watch->relations, watch->relation_count, watch->capacity,
               (struct relation){.oid = message->relation});
        *number = (uint32_t)watch->relation_count;
    }
    struct relation *relation = &watch->relations[*number - 1];
    const bool is_altered =
        relation->description.length > 0 &&
        !slice_equal(buffer_slice(&relation->description), message->columns.bytes);
    relation->column_count = message->columns.count;
    buffer_set(&relation->description, message->columns.bytes);
    bind_relation(watch, relation);
    /* It may be a partition that is newer than our look at the catalog. */
    watch->needs_review = watch->needs_review || is_altered || relation->binding_count == 0;
}

static struct relation *find_relation(const struct watch *watch, uint32_t oid) {
    const uint32_t number = number_map_get(&watch->relation_numbers, oid);
    return number > 0 ? &watch->relations[number - 1] : NULL;
}

/* NULL if there is no such row. */
static const struct pgoutput_cell *read_cells(struct pgoutput_list row, size_t count,
                                              struct pgoutput_cell *cells) {
    for (size_t i = 0; i < count; i++)
        if (!pgoutput_next_cell(&row, &cells[i]))
            return NULL;
    return cells;
}

enum row_key { KEY_NONE, KEY_FOUND, KEY_UNKNOWN };

/* A TOASTed value that an update left alone is only in the old row. */
static enum row_key read_key(const struct binding *binding, const struct pgoutput_cell *row,
                             const struct pgoutput_cell *old_row, struct buffer *parts) {
    if (row == NULL)
        return KEY_NONE;
    parts->length = 0;
    for (size_t i = 0; i < binding->link->column_count; i++) {
        const struct pgoutput_cell *cell = &row[binding->cells[i]];
        const struct slice text =
            cell->is_unchanged && old_row != NULL ? old_row[binding->cells[i]].text : cell->text;
        if (text.data == NULL)
            return cell->is_unchanged && binding->link->needs_old_rows ? KEY_UNKNOWN : KEY_NONE;
        parts_join(&text, 1, parts);
    }
    return KEY_FOUND;
}

static bool hand_on(struct watch *watch, const struct watch_link *link, struct slice parts,
                    struct error *err) {
    if (link->query.body != NULL)
        return queue_add(&watch->backlogs[link - watch->links.at].rows, parts, err);
    pending_add(watch->marks, (struct mark){link->target, parts, link->kind});
    return true;
}

static void mark_whole(struct watch *watch, const struct watch_link *link) {
    pending_add(watch->marks, (struct mark){link->target, link->cause, MARK_WHOLE});
}

static bool take_rows(struct watch *watch, const struct binding *binding,
                      const struct pgoutput_cell *old_row, const struct pgoutput_cell *new_row,
                      struct error *err) {
    const struct watch_link *link = binding->link;
    if (link->kind == MARK_WHOLE || !binding->is_usable) {
        mark_whole(watch, link);
        return true;
    }
    if (link->column_count == 0)
        return hand_on(watch, link, LITERAL(""), err);
    const enum row_key before =
        read_key(binding, link->needs_old_rows ? old_row : NULL, NULL, &watch->old_parts);
    const enum row_key after = read_key(binding, new_row, old_row, &watch->new_parts);
    const struct slice old_parts = buffer_slice(&watch->old_parts),
                       new_parts = buffer_slice(&watch->new_parts);
    if (before == KEY_UNKNOWN || after == KEY_UNKNOWN)
        mark_whole(watch, link);
    if (before == KEY_FOUND && !(after == KEY_FOUND && slice_equal(old_parts, new_parts)) &&
        !hand_on(watch, link, old_parts, err))
        return false;
    return after != KEY_FOUND || hand_on(watch, link, new_parts, err);
}

static bool take_change(struct watch *watch, const struct pgoutput_message *message,
                        struct error *err) {
    const struct relation *relation = find_relation(watch, message->relation);
    if (relation == NULL)
        return failure(err, ERROR_FAILED, "PostgreSQL sent a change before it described its table");
    const size_t count = relation->cells_needed;
    const struct pgoutput_cell *old_row = read_cells(message->old_row, count, watch->cells),
                               *new_row = read_cells(message->new_row, count, watch->cells + count);
    for (size_t i = 0; i < relation->binding_count; i++)
        if (!take_rows(watch, &relation->bindings[i], old_row, new_row, err))
            return false;
    return true;
}

static void take_truncate(const struct watch *watch, struct pgoutput_list truncated) {
    for (uint32_t oid; pgoutput_next_relation(&truncated, &oid);) {
        const struct relation *relation = find_relation(watch, oid);
        if (relation == NULL || relation->binding_count > 0)
            *watch->has_gap = true;
    }
}

bool watch_take(struct watch *watch, const struct pgoutput_message *message, struct error *err) {
    switch (message->kind) {
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        return take_change(watch, message, err);
    case PGOUTPUT_RELATION:
        take_relation(watch, message);
        return true;
    case PGOUTPUT_TRUNCATE:
        take_truncate(watch, message->truncated);
        return true;
    default:
        return true;
    }
}

static void take_publication(struct watch *watch, struct publication *publication) {
    const struct publication former = watch->publication;
    watch->publication = *publication;
    *publication = former;

    for (size_t i = 0; i < watch->relation_count; i++)
        bind_relation(watch, &watch->relations[i]);
}

/* Once it runs, follow makes up for what is not sent by reading whole tiers. */
static bool judge_setup(const struct watch *watch, const struct publication *publication,
                        struct error *err) {
    if (setup_check(publication, err))
        return true;
    if (!watch->publication.exists || !publication->exists)
        return false;
    session_warn(watch->session, "%s, so whole tiers are read again; %s", err->message, err->hint);
    return recovered(err);
}

static bool review_publication(struct watch *watch, struct error *err) {
    SCOPED(publication) current = {0};
    if (!publication_load(&current, watch->session, &watch->links, err))
        return false;
    *watch->has_gap |= current.fingerprint != watch->publication.fingerprint;
    take_publication(watch, &current);
    return true;
}

bool watch_find_migration(struct watch *watch, bool *has_migrated, struct error *err) {
    SCOPED(buffer) stamps = {0};
    const bool ok = schema_take_stamps(&watch->links.schema, watch->session->pg, &stamps, err);
    *has_migrated =
        ok && !slice_equal(buffer_slice(&stamps), buffer_slice(&watch->links.schema.stamps));
    return ok;
}

bool watch_review(struct watch *watch, struct error *err) {
    bool has_migrated;
    if (!watch_find_migration(watch, &has_migrated, err))
        return false;
    if (has_migrated)
        return failure(err, ERROR_PLAN, "a table, view, type or function has changed");
    return !watch->needs_review ||
           (review_publication(watch, err) && judge_setup(watch, &watch->publication, err));
}

/* The stamps must be older than the links, so that no migration falls between them. But it takes
 * links to know what to stamp. */
static bool find_links(const struct watch *watch, struct watch_links *links, struct error *err) {
    SCOPED(schema) earlier = {0};
    buffer_add(&earlier.relations, buffer_slice(&watch->links.schema.relations));
    for (;; links_free(links)) {
        *links = (struct watch_links){0};
        if (!schema_take_stamps(&earlier, watch->session->pg, &earlier.stamps, err) ||
            !links_find(links, watch->session, err))
            return false;
        buffer_add(&links->schema.stamps, buffer_slice(&earlier.stamps));
        if (slice_equal(buffer_slice(&earlier.relations), buffer_slice(&links->schema.relations)))
            return true;
        buffer_set(&earlier.relations, buffer_slice(&links->schema.relations));
    }
}

static size_t query_backlog_size(const struct query_backlog *backlog) {
    return backlog->rows.count + backlog->keys.count;
}

static bool ask_alike(const struct watch_link *link, const struct watch_link *other) {
    return link->target == other->target && link->oid == other->oid && link->query.body != NULL &&
           other->query.body != NULL && strcmp(link->query.body, other->query.body) == 0;
}

/* Each backlog goes on under the new link that has its query. Without one it is a gap, since
 * reading its tier again would miss the keys that only the application has cached. */
static void replace_links(struct watch *watch, struct watch_links links) {
    struct query_backlog *backlogs =
        links.count > 0 ? allocate(links.count, sizeof *backlogs) : NULL;
    for (size_t i = 0; i < watch->links.count; i++) {
        struct query_backlog *backlog = &watch->backlogs[i];
        for (size_t j = 0; query_backlog_size(backlog) > 0 && j < links.count; j++)
            if (query_backlog_size(&backlogs[j]) == 0 &&
                ask_alike(&watch->links.at[i], &links.at[j])) {
                backlogs[j] = *backlog;
                *backlog = (struct query_backlog){0};
            }
        *watch->has_gap |= query_backlog_size(backlog) > 0;
        query_backlog_free(backlog);
    }
    free(watch->backlogs);
    links_free(&watch->links);
    watch->links = links;
    watch->backlogs = backlogs;
}

static void mark_migrated(struct watch *watch, struct slice before, struct slice after) {
    for (size_t target = 0; before.length > 0; target++)
        if (!slice_equal(slice_split(&before, '\0'), slice_split(&after, '\0')))
            pending_add(watch->marks, (struct mark){target, MIGRATION_CAUSE, MARK_WHOLE});
}

bool watch_renew(struct watch *watch, struct error *err) {
    struct watch_links links = {0};
    SCOPED(publication) publication = {0};
    if ((watch->publication.exists && !review_publication(watch, err)) ||
        !find_links(watch, &links, err) ||
        !publication_load(&publication, watch->session, &links, err) ||
        !judge_setup(watch, &publication, err)) {
        links_free(&links);
        return false;
    }
    mark_migrated(watch, buffer_slice(&watch->links.schema.stamps),
                  buffer_slice(&links.schema.stamps));
    replace_links(watch, links);
    take_publication(watch, &publication);
    return true;
}

struct watch_limits watch_limits_of(const struct watch *watch, size_t target) {
    struct watch_limits limits = {.unseen_input = watch->links.unseen_inputs[target]};
    FOR_EACH (table, watch->publication.tables, watch->publication.table_count) {
        if (table->link == NULL || table->link->target != target)
            continue;
        limits.has_untraced_table |= table->link->kind == MARK_WHOLE;
        if (table->is_missing || table->is_unlogged || table->has_row_filter ||
            !watch->publication.has_all_operations)
            limits.unsent_table = table->link->table.sql;
    }
    return limits;
}

size_t watch_backlog(const struct watch *watch) {
    size_t count = watch->needs_review;
    for (size_t i = 0; i < watch->links.count; i++)
        count += query_backlog_size(&watch->backlogs[i]);
    return count;
}

/* A row from before a migration may have values that the query takes no longer. */
static bool run_backlog(struct watch *watch, struct query_backlog *backlog,
                        const struct watch_link *link, struct error *err) {
    if (query_backlog_run(backlog, link, watch->session->pg, err))
        return true;
    if (err->kind != ERROR_PLAN)
        return false;
    log_line(LOG_WARNING, "%s", err->message);
    queue_drop(&backlog->rows, backlog->rows.count, 0);
    *watch->has_gap = true;
    return recovered(err);
}

bool watch_resolve(struct watch *watch, size_t room, struct error *err) {
    if (watch->needs_review && !watch_review(watch, err))
        return false;
    watch->needs_review = false;
    bool ok = true;
    for (size_t i = 0; i < watch->links.count; i++) {
        struct query_backlog *backlog = &watch->backlogs[i];
        const struct watch_link *link = &watch->links.at[i];
        while (ok && room > 0 && query_backlog_size(backlog) > 0)
            ok = backlog->keys.count > 0
                     ? query_backlog_mark(backlog, link, watch->marks, &room, err)
                     : run_backlog(watch, backlog, link, err);
    }
    return ok;
}

struct watch *watch_open(struct session *session, struct pending *marks, bool *has_gap,
                         struct error *err) {
    struct watch *watch = allocate(1, sizeof *watch);
    *watch = (struct watch){.session = session,
                            .marks = marks,
                            .cells = allocate(2, sizeof *watch->cells),
                            .widest = 1};
    watch->has_gap = has_gap;
    if (watch_renew(watch, err))
        return watch;
    watch_close(watch);
    return NULL;
}

void watch_close(struct watch *watch) {
    if (watch == NULL)
        return;
    for (size_t i = 0; i < watch->relation_count; i++) {
        buffer_free(&watch->relations[i].description);
        free(watch->relations[i].bindings);
    }
    replace_links(watch, (struct watch_links){0});
    free(watch->relations);
    free(watch->cells);
    number_map_free(&watch->relation_numbers);
    buffer_free(&watch->old_parts);
    buffer_free(&watch->new_parts);
    publication_free(&watch->publication);
    free(watch);
}
