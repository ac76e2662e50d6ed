#include "bloom/filter.h"

#include "protocol/resp.h"

enum { ROOM_TO_GROW = 2, LEAST_CAPACITY = 1000, IDS_A_COMMAND = 1000 };

bool bloom_filter_failure(const struct bloom_filter *filter, struct error *err) {
    if (err->kind == ERROR_INTERRUPTED)
        return false;
    filter->result->failed = true;
    return failure_in(err, "filter %s", show_quoted(filter->key).text);
}

static bool check_module(struct bloom_filter *filter, struct error *err) {
    struct redis *redis = filter->session->redis;
    RESP(redis_command(redis), LITERAL("BF.EXISTS"), filter->key, LITERAL(""));
    reply *answer =
        redis_call(redis, (struct request){.key = filter->key, .expected_error = "ERR"}, err);
    const bool is_absent =
        reply_is_error(answer) && strstr(reply_text(answer).data, "unknown command") != NULL;
    const bool ok = answer != NULL && !is_absent;
    reply_free(answer);
    if (is_absent) {
        error_set(err, ERROR_FAILED, "this Redis has no Bloom module");
        error_hint(err, "backend: bitmap works on any Redis");
    }
    return ok;
}

static bool open_filter(struct bloom_filter *filter, struct error *err) {
    filter->key = slice_of(filter->rule->key);
    *filter->result = (struct bloom_result){.key = filter->rule->key,
                                            .is_module = filter->rule->backend == BLOOM_MODULE};
    struct statement statement;
    struct place place;
    if (!statement_prepare(&statement, filter->session, &filter->rule->query, &filter->arena,
                           &place, err) ||
        (statement.description.columns.count != 1 &&
         !failure(err, ERROR_PLAN, "its query must return one column, the ids"))) {
        bloom_filter_failure(filter, err);
        return failure_at(err, place);
    }
    filter->sql = arena_printf(&filter->arena, "COPY (%s) TO STDOUT", statement.body);
    return !filter->result->is_module || filter->session->redis == NULL ||
           check_module(filter, err) || bloom_filter_failure(filter, err);
}

bool bloom_filters_open(struct bloom_filters *filters, struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    struct result *result = session->result;
    *filters = (struct bloom_filters){.at = allocate(plan->blooms.count, sizeof *filters->at)};
    if (result->filters == NULL)
        result->filters =
            arena_allocate(&result->arena, plan->blooms.count, sizeof *result->filters);
    for (size_t i = 0; i < plan->blooms.count && session->options->tiers.count == 0; i++) {
        if (!shard_owns(session->options->shard, slice_of(plan->blooms.at[i].key)))
            continue;
        struct bloom_filter *filter = &filters->at[filters->count];
        *filter = (struct bloom_filter){session, &plan->blooms.at[i],
                                        .result = &result->filters[filters->count]};
        result->filter_count = ++filters->count;
        if (!open_filter(filter, err))
            return false;
    }
    return true;
}

void bloom_filters_free(struct bloom_filters *filters) {
    for (size_t i = 0; i < filters->count; i++) {
        spool_free(&filters->at[i].ids);
        arena_free(&filters->at[i].arena);
    }
    free(filters->at);
    *filters = (struct bloom_filters){0};
}

static void forget_ids(void *context) {
    struct bloom_filter *filter = context;
    spool_clear(&filter->ids);
    filter->count = 0;
}

static bool keep_id(void *context, const struct slice *cells, struct error *err) {
    struct bloom_filter *filter = context;
    if (cells[0].data == NULL)
        return true;
    filter->count++;
    return spool_add(&filter->ids, cells[0], err);
}

bool bloom_filter_look_up(struct bloom_filter *filter, const char *sql, const char *parameter,
                          struct error *err) {
    struct pg_query query = {.mode = parameter != NULL ? PG_ROWS : PG_COPY,
                             .sql = sql,
                             .params = &parameter,
                             .param_count = parameter != NULL,
                             .cell_count = 1,
                             .on_start = forget_ids,
                             .on_row = keep_id,
                             .context = filter};
    return pg_run(filter->session->pg, &query, err);
}

bool bloom_filter_read(struct bloom_filter *filter, struct error *err) {
    return bloom_filter_look_up(filter, filter->sql, NULL, err) && spool_park(&filter->ids, err);
}

bool bloom_filter_size(struct bloom_filter *filter, struct error *err) {
    const struct bloom *rule = filter->rule;
    if (filter->is_sized)
        return true;
    if (!bloom_filter_read(filter, err))
        return bloom_filter_failure(filter, err);
    if (filter->count == 0 && !rule->allow_empty) {
        error_set(err, ERROR_BLOCKED, "its query gave no row, so it would turn every id away");
        error_hint(err, "is this the right database? allow_empty: true accepts it");
        return bloom_filter_failure(filter, err);
    }
    const uint64_t capacity =
        rule->capacity > 0 ? rule->capacity : MAX(filter->count * ROOM_TO_GROW, LEAST_CAPACITY);
    if (capacity < filter->count)
        session_warn(filter->session,
                     "filter %s has more ids than its capacity, so it may pass its error_rate",
                     show_quoted(filter->key).text);
    filter->is_sized = bloom_shape_for(capacity, rule->error_rate, &filter->shape, err) ||
                       rule->backend == BLOOM_MODULE;
    filter->result->items = filter->count;
    filter->result->capacity = capacity;
    filter->result->bytes = bloom_size(filter->shape);
    return filter->is_sized || bloom_filter_failure(filter, err);
}

bool bloom_filter_send_ids(struct bloom_filter *filter, uint64_t *offset, const struct slice *words,
                           size_t word_count, struct request request, struct error *err) {
    struct buffer ids = {0};
    size_t count = 0;
    bool ok = true;
    for (struct slice id; count < IDS_A_COMMAND && *offset < spool_size(&filter->ids) &&
                          (ok = spool_read(&filter->ids, offset, &id, err));
         count++)
        resp_add(&ids, id);
    struct buffer *command = redis_command(filter->session->redis);
    resp_begin(command, word_count + count);
    for (size_t i = 0; i < word_count; i++)
        resp_add(command, words[i]);
    buffer_add(command, buffer_slice(&ids));
    buffer_free(&ids);
    return ok && redis_send(filter->session->redis, &request, err);
}
