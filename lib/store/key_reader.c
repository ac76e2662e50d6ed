/* Reads keys in batches: Redis works on one while the one before it is handed on. */
#include "store/key_read.h"
#include "value/digest.h"

enum { MOST_KEYS = 1000, KEPT_BYTES = 4096 };

struct batch {
    struct read_group group;
    struct key_read reads[MOST_KEYS];
    size_t count;
};

struct key_reader {
    const struct key_reading *reading;
    struct batch batches[2], *filling, *sent;
};

struct key_reader *key_reader_open(const struct key_reading *reading) {
    struct key_reader *reader = allocate(1, sizeof *reader);
    reader->reading = reader->batches[0].group.reading = reader->batches[1].group.reading = reading;
    reader->filling = &reader->batches[0];
    reader->sent = &reader->batches[1];
    return reader;
}

static bool await_replies(const struct batch *batch, struct error *err) {
    while (batch->group.unanswered > 0)
        if (!loop_wait(&batch->group.reading->session->loop, NEVER, err))
            return false;
    return true;
}

/* A stream's pending entries are left out, as one whose entry was deleted cannot be restored. */
static uint64_t digest_of(const struct key_read *read) {
    const struct slice value = buffer_slice(&read->value);
    if (read->copied.form == COPIED_STREAM)
        return read->settled_digest;
    return random_mix(digest_value(read->copied.type, value, read->words)) + read->copied.type;
}

static bool hand_on(const struct key_reading *reading, struct key_read *read, double now,
                    struct error *err) {
    struct item item = {.kind = ITEM_MISSING, .key = buffer_slice(&read->key)};
    if (read->state == READ_BAD) {
        item.kind = ITEM_BAD;
        item.value = buffer_slice(&read->value);
    } else if (read->state == READ_DONE && read->copied.expires_at > now) {
        item.kind = ITEM_VALUE;
        item.words = read->words;
        item.value = buffer_slice(&read->value);
        item.parts = (struct slice){(const char *)&read->copied, sizeof read->copied};
        item.row_digest = reading->digests ? digest_of(read) : 0;
    }
    const bool ok = reading->handler(reading->context, &item, err);
    if (read->value.capacity > KEPT_BYTES)
        buffer_free(&read->value);
    return ok;
}

/* Fetches the measured keys from `first` on, as many as fit together. Returns where it stopped. */
static size_t fetch_some(struct batch *batch, size_t first) {
    uint64_t bytes = 0;
    size_t end = first;
    for (; end < batch->count && bytes < redis_reply_budget(batch->group.reading->redis); end++) {
        struct key_read *read = &batch->reads[end];
        if (read->state != READ_MEASURED)
            continue;
        bytes += MIN(read->size, batch->group.reading->most_bytes);
        key_read_fetch(read);
    }
    return end;
}

static bool vouch(const struct batch *batch, size_t first, size_t end, struct error *err) {
    const struct key_reading *reading = batch->group.reading;
    for (size_t i = first; reading->vouch_for_absence != NULL && i < end; i++)
        if (batch->reads[i].state == READ_GONE)
            return reading->vouch_for_absence(reading->context, err);
    return true;
}

static bool finish(struct batch *batch, struct error *err) {
    const struct key_reading *reading = batch->group.reading;
    if (!await_replies(batch, err))
        return false;
    for (size_t at = 0; at < batch->count;) {
        batch->group.asked_at = session_time(reading->session);
        const size_t end = fetch_some(batch, at);
        if (!await_replies(batch, err) || !vouch(batch, at, end, err))
            return false;
        for (const double now = session_time(reading->session); at < end; at++)
            if (!hand_on(reading, &batch->reads[at], now, err))
                return false;
    }
    batch->count = 0;
    return true;
}

static bool turn(struct key_reader *reader, struct error *err) {
    struct session *session = reader->reading->session;
    struct batch *next = reader->filling, *last = reader->sent;
    reader->filling = last;
    reader->sent = next;
    next->group.asked_at = session_time(session);
    for (size_t i = 0; i < next->count; i++)
        key_read_begin(&next->reads[i]);
    return loop_wait(&session->loop, 0, err) && finish(last, err);
}

bool key_reader_add(struct key_reader *reader, struct slice key, struct error *err) {
    struct batch *batch = reader->filling;
    struct key_read *read = &batch->reads[batch->count++];
    read->group = &batch->group;
    read->key.length = read->value.length = read->bytes = read->words = 0;
    buffer_add(&read->key, key);
    return batch->count < MIN(reader->reading->batch, MOST_KEYS) || turn(reader, err);
}

bool key_reader_flush(struct key_reader *reader, struct error *err) {
    return turn(reader, err) && finish(reader->sent, err);
}

bool key_reader_is_busy(const struct key_reader *reader) {
    return reader->filling->group.unanswered + reader->sent->group.unanswered > 0;
}

void key_reader_close(struct key_reader *reader) {
    for (size_t i = 0; reader != NULL && i < MOST_KEYS; i++) {
        key_read_free(&reader->batches[0].reads[i]);
        key_read_free(&reader->batches[1].reads[i]);
    }
    free(reader);
}
