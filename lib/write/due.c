#include "write/due.h"

#include "protocol/resp.h"
#include "store/store.h"

/* Stamps are read with their values, which wait in Redis's memory until we take them. */
enum { REPLY_BYTES = 4 << 20, FIRST_READS = 16 };

struct screening {
    const struct flow *flow;
    struct page *page;
    struct schedule *schedule;
    struct coverage *coverage;
    double longest_marker; /* 0 unless markers are sought */
    size_t largest_reply;
};

static double expiry_in(const struct tier *tier, const reply *answer, double now) {
    if (!tier->logical_expiry.enabled)
        return reply_number(answer) == -1 ? NEVER : now + (double)reply_number(answer) / 1000;
    const double stamp = store_stamp(tier, reply_text(answer));
    return isnan(stamp) ? now : stamp;
}

static void on_reply(void *context, uint64_t index, struct slice name, const reply *answer) {
    struct screening *screening = context;
    const struct tier *tier = screening->flow->source->tier;
    struct session *session = screening->flow->transfer->session;
    enum key_state *state = &screening->page->slots[index].state;
    const bool present = !reply_is_nil(answer) && reply_number(answer) != -2;
    const double now = session_time(session), at = expiry_in(tier, answer, now);
    redis_note_read(session->redis, present);
    screening->largest_reply = MAX(screening->largest_reply, reply_text(answer).length);
    if (present && schedule_is_due(screening->schedule, at,
                                   amount_of(tier->refresh.ahead, tier->ttl.base), now))
        *state = KEY_DUE;
    else if (present && at - now <= screening->longest_marker)
        *state = *state == KEY_DUE ? KEY_DUE : KEY_BRIEF;
    else if (present && !screening->flow->is_marking)
        coverage_note(screening->coverage, screening->flow->index, name, at);
    else if (!present && *state == KEY_LEFT)
        *state = KEY_UNKNOWN;
}

bool due_screen(const struct flow *flow, struct page *page, struct schedule *schedule,
                struct coverage *coverage, bool seeks_markers, struct error *err) {
    struct session *session = flow->transfer->session;
    const struct tier *tier = flow->source->tier;
    const bool reads_values = tier->logical_expiry.enabled;
    /* Jitter at most doubles a marker's TTL. */
    const double longest_marker =
        seeks_markers && tier->missing.bytes.data != NULL && !flow->is_marking
            ? 2 * tier->missing.ttl
            : 0;
    struct screening screening = {flow, page, schedule, coverage, longest_marker, 1};
    struct buffer scratch = {0};
    size_t until_drain = FIRST_READS;
    bool ok = true;
    for (size_t i = 0; ok && i < page->count; i++) {
        const struct item item = page_item(page, i);
        if (item.kind == ITEM_BAD)
            continue;
        page->slots[i].state = KEY_LEFT;
        for (size_t copy = 0; ok && copy < tier_copies(tier); copy++) {
            const struct slice name = key_copy_name(item.key, tier->copies, copy, &scratch);
            RESP(redis_command(session->redis), reads_values ? LITERAL("GET") : LITERAL("PTTL"),
                 name);
            ok = redis_send(session->redis,
                            &(struct request){.key = name,
                                              .handler = on_reply,
                                              .context = &screening,
                                              .tag = i,
                                              .expected_error = "WRONGTYPE"},
                            err);
            if (ok && reads_values && --until_drain == 0) {
                ok = redis_drain(session->redis, err);
                until_drain = REPLY_BYTES / MAX(screening.largest_reply, 1024) + 1;
            }
        }
    }
    buffer_free(&scratch);
    return ok && redis_drain(session->redis, err);
}
