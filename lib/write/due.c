#include "write/due.h"

#include "store/store.h"

/* Reading a stamp fetches the whole value. Until a reply shows their size, few are asked for. */
enum { FIRST_READS = 16, LEAST_REPLY = 1024 };

struct screening {
    const struct tier_progress *progress;
    struct page *page;
    struct schedule *schedule;
    struct coverage *coverage;
    double longest_marker; /* 0 unless markers are sought */
    size_t largest_reply;
};

enum key_state due_state(struct schedule *schedule, double expires_at, double ahead,
                         double longest_marker, double now) {
    if (isnan(expires_at))
        return KEY_UNKNOWN;
    if (schedule_is_due(schedule, expires_at, ahead, now))
        return KEY_DUE;
    return expires_at - now <= longest_marker ? KEY_BRIEF : KEY_LEFT;
}

enum key_state due_merge(enum key_state key, enum key_state copy) {
    return key == KEY_LEFT || copy == KEY_DUE || (copy == KEY_BRIEF && key != KEY_DUE) ? copy : key;
}

static void on_reply(const struct request *request, const reply *answer) {
    struct screening *screening = request->context;
    const struct tier *tier = screening->progress->source->tier;
    struct session *session = screening->progress->transfer->session;
    const double now = session_time(session),
                 at = store_take_expiry(session->redis, tier, answer, now);
    const enum key_state copy =
        due_state(screening->schedule, at, amount_of(tier->refresh.ahead, tier->ttl.base),
                  screening->longest_marker, now);
    screening->page->slots[request->tag].state =
        due_merge(screening->page->slots[request->tag].state, copy);
    screening->largest_reply =
        MAX(screening->largest_reply, MAX(reply_text(answer).length, LEAST_REPLY));
    if (copy == KEY_LEFT && !screening->progress->is_marking)
        coverage_note(screening->coverage, screening->progress->index, request->key, at);
}

bool due_screen(const struct tier_progress *progress, struct page *page, struct schedule *schedule,
                struct coverage *coverage, bool seeks_markers, struct error *err) {
    struct session *session = progress->transfer->session;
    const struct tier *tier = progress->source->tier;
    const bool reads_values = envelope_has_stamp(tier);
    /* Jitter at most doubles a marker's TTL. */
    const double longest_marker =
        seeks_markers && tier->missing.bytes.data != NULL && !progress->is_marking
            ? 2 * tier->missing.ttl
            : 0;
    struct screening screening = {progress, page, schedule, coverage, longest_marker, 0};
    SCOPED(buffer) scratch = {0};
    struct store_call call = {
        session->redis, tier, .scratch = &scratch,
        .request = {.handler = on_reply, .context = &screening, .expected_error = "WRONGTYPE"}};
    bool ok = true;
    for (size_t i = 0; ok && i < page->count; i++) {
        const struct item item = page_item(page, i);
        if (item.kind == ITEM_BAD)
            continue;
        page->slots[i].state = KEY_LEFT;
        call.key = item.key;
        call.request.tag = i;
        if (reads_values)
            call.request.reply_bytes = screening.largest_reply > 0
                                           ? screening.largest_reply
                                           : redis_reply_budget(session->redis) / FIRST_READS;
        ok = reads_values ? store_read(&call, err) : store_ttl(&call, err);
    }
    return ok && redis_drain(session->redis, err);
}
