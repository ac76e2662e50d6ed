#include "bloom/filter.h"

#include "filter.lua.h"

#include <openssl/sha.h>

enum { VERSION = 1, HASH_BYTES = 6 };

/* Its numbers have their highest byte first. */
struct filter_header {
    char mark[4];
    uint8_t version, flags, hashes, unused;
    uint64_t bits, capacity, build;
};
_Static_assert(sizeof(struct filter_header) == BLOOM_HEADER, "the header is a stored format");

/* Small filters get more bits than the formula gives, since double hashing is weak in them. */
static const double LEAST_BITS = 8192, MOST_BITS = 0x1p31, MARGIN = 1.02;

bool bloom_shape_for(uint64_t capacity, double error_rate, struct bloom_shape *shape,
                     struct error *err) {
    const double hashes = fmin(fmax(round(-log2(error_rate)), 1), BLOOM_MAX_HASHES);
    const double bits =
        fmax(MARGIN * -hashes * (double)capacity / log1p(-pow(error_rate, 1 / hashes)), LEAST_BITS);
    *shape = (struct bloom_shape){(uint64_t)ceil(bits / 8) * 8, capacity, (unsigned)hashes};
    if (bits <= MOST_BITS)
        return true;
    error_set(err, ERROR_PLAN, "it would take %s, and a bitmap has at most 256 MiB",
              show_size(bits / 8).text);
    return failure_hint(err,
                        "raise error_rate, lower capacity, or split the ids over several filters");
}

size_t bloom_size(struct bloom_shape shape) {
    return BLOOM_HEADER + shape.bits / 8;
}

void bloom_create(struct buffer *out, struct bloom_shape shape, uint64_t build) {
    const struct filter_header header = {"PHBF",
                                         VERSION,
                                         .hashes = (uint8_t)shape.hashes,
                                         .bits = htobe64(shape.bits),
                                         htobe64(shape.capacity),
                                         htobe64(build)};
    buffer_set(out, (struct slice){(const char *)&header, sizeof header});
    memset(buffer_reserve(out, shape.bits / 8), 0, shape.bits / 8);
    out->length = bloom_size(shape);
}

static bool is_set(const char *filter, uint64_t offset) {
    return ((unsigned char)filter[offset / 8] & 0x80U >> offset % 8) != 0;
}

bool bloom_read_header(struct slice stored, struct bloom_shape *shape) {
    struct filter_header header;
    if (stored.length < sizeof header || !slice_starts(stored, LITERAL("PHBF")))
        return false;
    memcpy(&header, stored.data, sizeof header);
    *shape = (struct bloom_shape){be64toh(header.bits), be64toh(header.capacity), header.hashes};
    return header.version == VERSION && is_set(stored.data, BLOOM_READY_BIT) && shape->bits > 0 &&
           shape->bits % 8 == 0 && shape->hashes <= BLOOM_MAX_HASHES;
}

/* SHA-1, since Redis's Lua has no other hash; 48 bits each, since its numbers are doubles.
 * The offsets number the bits of the whole string, as SETBIT does. */
static void bloom_offsets(struct bloom_shape shape, struct slice id,
                          uint64_t offsets[static BLOOM_MAX_HASHES]) {
    char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)id.data, id.length, (unsigned char *)digest);
    struct decoder in = {.rest = {digest, sizeof digest}};
    uint64_t position = decoder_big_endian(&in, HASH_BYTES) % shape.bits;
    uint64_t step = decoder_big_endian(&in, HASH_BYTES) % shape.bits;
    for (unsigned i = 0; i < shape.hashes; i++) {
        offsets[i] = (uint64_t)BLOOM_HEADER * 8 + position;
        position = (position + step) % shape.bits;
        step = (step + i + 1) % shape.bits;
    }
}

void bloom_add(char *filter, struct bloom_shape shape, struct slice id) {
    uint64_t offsets[BLOOM_MAX_HASHES];
    bloom_offsets(shape, id, offsets);
    for (unsigned i = 0; i < shape.hashes; i++)
        ((unsigned char *)filter)[offsets[i] / 8] |= (unsigned char)(0x80U >> offsets[i] % 8);
}

bool bloom_has(const char *filter, struct bloom_shape shape, struct slice id) {
    uint64_t offsets[BLOOM_MAX_HASHES];
    bloom_offsets(shape, id, offsets);
    for (unsigned i = 0; i < shape.hashes; i++)
        if (!is_set(filter, offsets[i]))
            return false;
    return true;
}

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
    SCOPED_REPLY *answer =
        redis_call(redis, (struct request){filter->key, .expected_error = "ERR"}, err);
    if (strstr(reply_text(answer).data, "unknown command") == NULL)
        return answer != NULL;
    error_set(err, ERROR_FAILED, "this Redis has no Bloom module");
    return failure_hint(err, "backend: bitmap works on any Redis");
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
    filter->query = statement.body;
    filter->id_oid = statement.description.columns.at[0].oid;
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

bool bloom_filters_open_followed(struct bloom_filters *filters, struct session *session,
                                 struct error *err) {
    const bool ok = bloom_filters_open(filters, session, err);
    FOR_EACH (filter, filters->at, filters->count)
        filter->is_followed = true;
    return ok;
}

void bloom_filters_free(struct bloom_filters *filters) {
    FOR_EACH (filter, filters->at, filters->count) {
        spool_free(&filter->ids);
        arena_free(&filter->arena);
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

/* Replaces `ids` with those that the query gives: all, or those among an array of `type`. */
static bool look_up(struct bloom_filter *filter, const char *type, const char *parameter,
                    struct error *err) {
    SCOPED(buffer) sql = {0};
    if (parameter == NULL)
        buffer_printf(&sql, "COPY (%s) TO STDOUT", filter->query);
    else
        buffer_printf(&sql, "SELECT DISTINCT c0 FROM (%s) AS q(c0) WHERE c0 = ANY($1::%s[])",
                      filter->query, type);
    struct pg_query query = {.mode = parameter != NULL ? PG_ROWS : PG_COPY,
                             .sql = buffer_text(&sql),
                             .params = &parameter,
                             .param_count = parameter != NULL,
                             .cell_count = 1,
                             .on_start = forget_ids,
                             .on_row = keep_id,
                             .context = filter};
    return pg_run(filter->session->pg, &query, err);
}

bool bloom_filter_read(struct bloom_filter *filter, struct error *err) {
    if (!look_up(filter, NULL, NULL, err))
        return false;
    filter->result->items = filter->count;
    return spool_park(&filter->ids, err);
}

bool bloom_filter_size(struct bloom_filter *filter, struct error *err) {
    const struct bloom *rule = filter->rule;
    if (filter->is_sized)
        return true;
    if (!bloom_filter_read(filter, err))
        return bloom_filter_failure(filter, err);
    if (filter->count == 0 && !rule->allow_empty && !filter->accepts_empty) {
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

    filter->result->capacity = capacity;
    filter->result->bytes = bloom_size(filter->shape);
    return filter->is_sized || bloom_filter_failure(filter, err);
}

bool bloom_filter_send_ids(struct bloom_filter *filter, struct words command,
                           struct request request, struct error *err) {
    struct redis *redis = filter->session->redis;
    for (uint64_t offset = 0, left = filter->count, count; left > 0; left -= count) {
        count = MIN(left, IDS_A_COMMAND);
        struct buffer *out = redis_command(redis);
        resp_begin(out, command.count + count);
        for (size_t i = 0; i < command.count; i++)
            resp_add(out, command.at[i]);
        for (size_t i = 0; i < count; i++) {
            struct slice id;
            if (!spool_read(&filter->ids, &offset, &id, err))
                return false;
            resp_add(out, id);
        }
        if (!redis_send(redis, &request, err))
            return false;
    }
    return redis_drain(redis, err);
}

/* Additions to a filter that is in use. */

enum { IDS_A_LOOKUP = 2000 };

bool bloom_additions_note(struct bloom_additions *additions, struct slice id, struct error *err) {
    additions->wants_all |= id.data == NULL;
    return additions->wants_all || spool_add(&additions->candidates, id, err);
}

static void on_change(const struct request *request, const reply *answer) {
    struct bloom_filter *filter = request->context;
    const reply *error = reply_find_error(answer);
    const bool is_gone = error != NULL ? strstr(reply_text(error).data, "not found") != NULL
                                       : reply_is_number(answer) && reply_number(answer) == 0;
    filter->has_vanished |= is_gone;
    if (filter->rule->backend == BLOOM_BITMAP)
        redis_note_read(filter->session->redis, !is_gone);
    if (error != NULL && !is_gone) {
        struct error err;
        error_set(&err, ERROR_FAILED, "Redis refused it: %s", reply_text(error).data);
        redis_fail(filter->session->redis, &err);
    }
}

struct request bloom_filter_change(struct bloom_filter *filter, struct slice key) {
    return (struct request){key, .handler = on_change, .context = filter, .expected_error = "ERR"};
}

/* NOCREATE: else an evicted filter would come back silently, with room for a hundred ids. */
bool bloom_filter_add_ids(struct bloom_filter *filter, struct slice key, struct error *err) {
    return bloom_filter_send_ids(
        filter,
        filter->rule->backend == BLOOM_BITMAP
            ? WORDS(LITERAL("EVAL"), LITERAL(ADD_SCRIPT), LITERAL("1"), key)
            : WORDS(LITERAL("BF.INSERT"), key, LITERAL("NOCREATE"), LITERAL("ITEMS")),
        bloom_filter_change(filter, key), err);
}

/* An id that the column cannot hold is left out, as it would fail the whole lookup. */
static bool send_some(struct bloom_additions *additions, uint64_t *offset, struct error *err) {
    SCOPED(arrays) arrays = {.count = 1};
    SCOPED(buffer) spelled = {0};
    const enum column_type type = additions->type.type;
    const bool is_checked = type_is_integer(type) || type == TYPE_UUID;
    size_t count = 0;
    while (count < IDS_A_LOOKUP && *offset < spool_size(&additions->candidates)) {
        struct slice id;
        if (!spool_read(&additions->candidates, offset, &id, err))
            return false;
        spelled.length = 0;
        if (is_checked && !respell(type, id, &spelled, &(struct error){0}))
            continue;
        arrays_add(&arrays, id);
        count++;
    }
    const char *ids;
    arrays_close(&arrays, &ids);
    struct bloom_filter *filter = additions->filter;
    return count == 0 || (look_up(filter, additions->type.name, ids, err) &&
                          bloom_filter_add_ids(filter, filter->key, err));
}

bool bloom_additions_send(struct bloom_additions *additions, struct error *err) {
    struct bloom_filter *filter = additions->filter;
    bool ok = !additions->wants_all ||
              (look_up(filter, NULL, NULL, err) && bloom_filter_add_ids(filter, filter->key, err));
    for (uint64_t offset = 0;
         ok && !additions->wants_all && offset < spool_size(&additions->candidates);)
        ok = (additions->type.name != NULL ||
              pg_describe_type(filter->session->pg, filter->id_oid, false, &additions->type,
                               &filter->arena, err)) &&
             send_some(additions, &offset, err);
    spool_clear(&additions->candidates);
    additions->wants_all = false;
    return ok || bloom_filter_failure(filter, err);
}

void bloom_additions_free(struct bloom_additions *additions) {
    spool_free(&additions->candidates);
}
