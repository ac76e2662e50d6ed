#include "bloom/additions.h"

#include "postgres/catalog.h"
#include "sql/lexer.h"

enum { IDS_A_LOOKUP = 2000 };

/* As plans/bloom.lua adds an id. The script reads the shape itself, so that it is right even if the
 * filter has just been rebuilt, or is still unfinished. It answers whether there is a filter. */
#define ADD_SCRIPT                                                                                 \
    "local h=redis.pcall('GETRANGE',KEYS[1],0,15) "                                                \
    "if type(h)~='string' or #h<16 or h:sub(1,5)~='PHBF\\1' then return 0 end "                    \
    "local _,k,_,high,low=struct.unpack('>BBBI4I4',h,6) local m=high*4294967296+low "              \
    "for _,id in ipairs(ARGV) do local d=redis.sha1hex(id) "                                       \
    "local a,b=tonumber(d:sub(1,12),16)%m,tonumber(d:sub(13,24),16)%m "                            \
    "for i=1,k do redis.call('SETBIT',KEYS[1],string.format('%.0f',256+a),1) "                     \
    "a,b=(a+b)%m,(b+i)%m end end return 1"

bool bloom_additions_note(struct bloom_additions *additions, struct slice id, struct error *err) {
    additions->wants_all |= id.data == NULL;
    return additions->wants_all || spool_add(&additions->candidates, id, err);
}

static bool prepare_lookup(struct bloom_additions *additions, struct error *err) {
    struct bloom_filter *filter = additions->filter;
    struct statement statement;
    struct pg_type type;
    if (!statement_prepare(&statement, filter->session, &filter->rule->query, &filter->arena,
                           &(struct place){0}, err) ||
        !pg_describe_type(filter->session->pg, statement.description.columns.at[0].oid, false,
                          &type, &filter->arena, err))
        return false;
    additions->type = type.type;
    additions->lookup = arena_printf(
        &filter->arena, "SELECT DISTINCT c0 FROM (%s) AS q(c0) WHERE c0 = ANY($1::%s[])",
        statement.body, type.name);
    return true;
}

static void on_added(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    const struct bloom_filter *filter = context;
    struct redis *redis = filter->session->redis;
    const reply *error = reply_find_error(answer);
    if (filter->rule->backend == BLOOM_BITMAP)
        redis_note_read(redis, reply_number(answer) == 1);
    if (error == NULL || strstr(reply_text(error).data, "not found") != NULL)
        return;
    struct error err;
    error_set(&err, ERROR_FAILED, "Redis refused to add ids to %s: %s", show_quoted(key).text,
              reply_text(error).data);
    redis_fail(redis, &err);
}

static bool send_ids(struct bloom_filter *filter, struct error *err) {
    const struct slice bitmap[] = {LITERAL("EVAL"), LITERAL(ADD_SCRIPT), LITERAL("1"), filter->key};
    const struct slice module[] = {LITERAL("BF.INSERT"), filter->key, LITERAL("NOCREATE"),
                                   LITERAL("ITEMS")};
    const struct request request = {
        .key = filter->key, .handler = on_added, .context = filter, .expected_error = "ERR"};
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < spool_size(&filter->ids);)
        ok = bloom_filter_send_ids(filter, &offset,
                                   filter->rule->backend == BLOOM_BITMAP ? bitmap : module,
                                   LENGTH(bitmap), request, err);
    return ok;
}

/* An id that the column cannot hold is left out, as it would fail the whole lookup. */
static bool send_some(struct bloom_additions *additions, uint64_t *offset, struct error *err) {
    struct arrays arrays = {.count = 1};
    struct buffer spelled = {0};
    const bool is_checked = type_is_integer(additions->type) || additions->type == TYPE_UUID;
    struct error ignored;
    size_t count = 0;
    bool ok = true;
    for (struct slice id; count < IDS_A_LOOKUP && *offset < spool_size(&additions->candidates) &&
                          (ok = spool_read(&additions->candidates, offset, &id, err));) {
        spelled.length = 0;
        if (is_checked && !respell(additions->type, id, &spelled, &ignored))
            continue;
        arrays_add(&arrays, id);
        count++;
    }
    if (ok && count > 0) {
        const char *ids;
        arrays_close(&arrays, &ids);
        ok = bloom_filter_look_up(additions->filter, additions->lookup, ids, err) &&
             send_ids(additions->filter, err);
    }
    arrays_free(&arrays);
    buffer_free(&spelled);
    return ok;
}

bool bloom_additions_send(struct bloom_additions *additions, struct error *err) {
    struct bloom_filter *filter = additions->filter;
    if (!additions->wants_all && spool_size(&additions->candidates) == 0)
        return true;
    bool ok = additions->wants_all ? bloom_filter_read(filter, err) && send_ids(filter, err)
                                   : additions->lookup != NULL || prepare_lookup(additions, err);
    for (uint64_t offset = 0;
         ok && !additions->wants_all && offset < spool_size(&additions->candidates);)
        ok = send_some(additions, &offset, err);
    spool_clear(&additions->candidates);
    additions->wants_all = false;
    return (ok && redis_drain(filter->session->redis, err)) || bloom_filter_failure(filter, err);
}

void bloom_additions_free(struct bloom_additions *additions) {
    spool_free(&additions->candidates);
}
