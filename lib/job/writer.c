#include "job/writer.h"

#include "base/log.h"
#include "core/resp.h"
#include "job/due.h"
#include "job/shape.h"

/* What a write's reply needs to know, in its request's tag. */
union receipt {
    uint64_t tag;
    struct {
        uint32_t expires_at;
        uint32_t bytes : 31;
        uint32_t is_marker : 1;
    };
};

enum { WROTE_A_COPY = 1 << 16 };

/* Says whether the key's last copy has been answered, and then whether any was written. */
static bool copies_are_done(struct tier_writer *tier, struct slice name, bool *wrote) {
    const uint64_t copies = tier->flow->source->tier->copies;
    if (copies == 0)
        return true;
    name.length = (size_t)((const char *)memrchr(name.data, ':', name.length) - name.data);
    uint32_t *answers = number_map_at(&tier->copies, slice_hash(name, 0));
    *answers = (*answers + 1) | (*wrote ? WROTE_A_COPY : 0U);
    *wrote = *answers > WROTE_A_COPY;
    return *answers % WROTE_A_COPY == copies;
}

static void on_written(void *context, uint64_t tag, struct slice name, const reply *answer) {
    struct tier_writer *tier = context;
    struct writer *writer = tier->writer;
    const union receipt receipt = {tag};
    uint64_t *counts = tier->flow->result->tally.counts;
    bool wrote = !reply_is_nil(answer);
    if (wrote) {
        counts[COUNT_REDIS_KEYS]++;
        counts[COUNT_BYTES] += receipt.bytes;
        if (!receipt.is_marker)
            coverage_note(&writer->coverage, tier->flow->index, name, receipt.expires_at);
        if (writer->example.length == 0)
            buffer_add(&writer->example, name);
    }
    if (!copies_are_done(tier, name, &wrote))
        return;
    if (receipt.is_marker)
        counts[COUNT_MARKERS] += wrote;
    else
        counts[wrote ? COUNT_WRITTEN : COUNT_KEPT]++;
}

static bool write_copy(struct tier_writer *tier, const struct item *item, size_t copy,
                       struct error *err) {
    struct writer *writer = tier->writer;
    struct session *session = writer->session;
    struct write write = {.tier = tier->flow->source->tier,
                          .item = item,
                          .through_proxy = session->redis_settings.proxy};
    if (!session_pace(session, &session->key_pacer, 1, err) ||
        !timetable_next(&writer->timetable, tier->flow, item, &write.expiry, err))
        return false;
    write.name = shape_name(write.tier, item->key, copy, &writer->name);
    write.string = shape_string(write.tier, item, &write.expiry, &writer->string);
    const union receipt receipt = {
        .expires_at = (uint32_t)(write.expiry.at_ms / 1000),
        .bytes = (item->words > 0 ? item_bytes(item) : write.string.length) & INT32_MAX,
        .is_marker = item->kind == ITEM_MISSING};
    const struct request request = {.key = write.name,
                                    .handler = on_written,
                                    .context = tier,
                                    .tag = receipt.tag,
                                    .lasting = true,
                                    .extra_replies =
                                        shape_add_write(redis_command(session->redis), &write)};
    return redis_send(session->redis, &request, err);
}

static bool take(void *context, struct flow *flow, const struct item *item, struct error *err) {
    struct tier_writer *tier = &((struct writer *)context)->tiers[flow->index];
    for (size_t copy = 0; copy < shape_copies(flow->source->tier); copy++)
        if (!write_copy(tier, item, copy, err))
            return false;
    return true;
}

static bool screen(void *context, struct flow *flow, struct page *page, struct error *err) {
    struct writer *writer = context;
    const struct write_rule *rule = &flow->source->tier->write;
    const bool only_due = rule->existing == EXISTING_KEEP || writer->scope == WRITE_DUE ||
                          (writer->scope == WRITE_RESUME && !rule->recheck);
    return !only_due || due_screen(flow, page, timetable_schedule(&writer->timetable, flow),
                                   &writer->coverage, err);
}

static void begin(struct writer *writer) {
    struct session *session = writer->session;
    const size_t count = writer->sources->count;
    const struct sink sink = {SINK_WRITES, screen, take, .context = writer, .label = "writing"};
    transfer_open(&writer->transfer, session, writer->sources, session->result->tiers, sink);
    timetable_open(&writer->timetable, session, count, &session->result->expiries);
    coverage_open(&writer->coverage, session, count);
    for (size_t i = 0; i < count; i++) {
        writer->tiers[i].writer = writer;
        writer->tiers[i].flow = &writer->transfer.flows[i];
    }
}

static void end(struct writer *writer) {
    for (size_t i = 0; i < writer->transfer.flow_count; i++)
        number_map_free(&writer->tiers[i].copies);
    transfer_close(&writer->transfer);
    timetable_close(&writer->timetable);
    coverage_close(&writer->coverage);
}

void writer_open(struct writer *writer, struct session *session, const struct sources *sources,
                 enum write_scope scope) {
    *writer = (struct writer){session, sources, scope,
                              .tiers = allocate(sources->count, sizeof *writer->tiers)};
    begin(writer);
}

void writer_rewind(struct writer *writer) {
    end(writer);
    begin(writer);
}

void writer_close(struct writer *writer) {
    end(writer);
    free(writer->tiers);
    buffer_free(&writer->name);
    buffer_free(&writer->string);
    buffer_free(&writer->example);
    *writer = (struct writer){0};
}

bool writer_write(struct writer *writer, double percent, struct error *err) {
    const bool ok =
        transfer_until(&writer->transfer, percent, err) && redis_drain(writer->session->redis, err);
    log_progress_end();
    return ok;
}
