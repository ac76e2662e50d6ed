#include "bloom/verify.h"

#include "protocol/resp.h"

static void find(struct bloom_filter *filter, const char *words) {
    struct result *result = filter->session->result;
    filter->result->failed = true;
    result_note(result, &result->findings,
                arena_printf(&result->arena, "filter %s %s", show_quoted(filter->key).text, words));
}

static bool count_hidden_in_bitmap(struct bloom_filter *filter, struct error *err) {
    struct redis *redis = filter->session->redis;
    RESP(redis_command(redis), LITERAL("GET"), filter->key);
    reply *answer =
        redis_call(redis, (struct request){.key = filter->key, .expected_error = "WRONGTYPE"}, err);
    const struct slice stored = reply_text(answer);
    struct bloom_shape shape;
    bool ok = answer != NULL;
    const bool is_whole = bloom_read_header(stored, &shape) && stored.length == bloom_size(shape);
    if (ok && !is_whole)
        find(filter, reply_is_nil(answer) ? "is absent" : "is not a finished filter");
    struct slice id;
    for (uint64_t offset = 0; is_whole && offset < spool_size(&filter->ids) &&
                              (ok = spool_read(&filter->ids, &offset, &id, err));)
        filter->result->hidden += !bloom_has(stored.data, shape, id);
    reply_free(answer);
    return ok;
}

static void on_answers(void *context, uint64_t tag, struct slice key, const reply *answer) {
    (void)tag;
    (void)key;
    for (size_t i = 0; i < reply_count(answer); i++)
        ((struct bloom_filter *)context)->result->hidden += reply_number(reply_at(answer, i)) == 0;
}

static bool count_hidden_in_module(struct bloom_filter *filter, struct error *err) {
    const struct slice words[] = {LITERAL("BF.MEXISTS"), filter->key};
    for (uint64_t offset = 0; offset < spool_size(&filter->ids);)
        if (!bloom_filter_send_ids(
                filter, &offset, words, LENGTH(words),
                (struct request){.key = filter->key, .handler = on_answers, .context = filter},
                err))
            return false;
    return redis_drain(filter->session->redis, err);
}

/* Rows are read before the filter, since an id is added by the time its row shows, or soon
 * after. */
bool bloom_verify(struct bloom_filter *filter, struct error *err) {
    if (!bloom_filter_read(filter, err) ||
        !(filter->result->is_module ? count_hidden_in_module : count_hidden_in_bitmap)(filter, err))
        return bloom_filter_failure(filter, err);
    filter->result->items = filter->count;
    filter->result->state = BLOOM_CHECKED;
    if (filter->result->hidden > 0)
        find(
            filter,
            show("turns away %s that exist", show_counted(filter->result->hidden, "id").text).text);
    return true;
}
