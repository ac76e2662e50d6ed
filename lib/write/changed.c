#include "write/changed.h"

#include "compare/key.h"
#include "store/store.h"

/* A row grows old while its page fills, so pages are small. */
enum { PAGE_ITEMS = 4096, PAGE_BYTES = 1 << 20 };

static struct item held_item(const struct changes *changes, size_t index) {
    struct item item = page_item(&changes->page, index);
    if (changes->large_item != NULL)
        item.value = changes->large_item->value;
    return item;
}

static bool agrees(struct changes *changes, const struct item *item, const reply *answer) {
    const struct source *source = changes->progress->source;
    const struct stored_value held =
        stored_value_of_reply(source->tier->value.type, item->key, answer, &changes->decoded);
    return !reply_is_error(answer) &&
           judge_key(source, held, item, EVERY_FIELD_COUNTS, &changes->decoded).agreement !=
               DISAGREES;
}

static void on_value(const struct request *request, const reply *answer) {
    const uint64_t index = request->tag;
    struct changes *changes = request->context;
    const bool is_present = reply_is_error(answer) ||
                            !store_is_absent(changes->progress->source->tier->value.type, answer);
    redis_note_read(changes->session->redis, is_present);
    if (index >= changes->page.count)
        return; /* the command has failed, and the item is gone */
    const struct item item = held_item(changes, index);
    enum key_state *state = &changes->page.slots[index].state;
    arena_clear(&changes->decoded);
    if (changes->inspect != NULL)
        changes->inspect(changes->progress, &item, request->key, answer);
    if (changes->inspect != NULL || *state == KEY_CHANGED)
        return;
    const bool has_no_row = item.kind == ITEM_MISSING || item.row_digest == DIGEST_OF_NO_ROW;
    if (is_present && has_no_row && changes->is_foreign != NULL &&
        changes->is_foreign(changes->context, changes->progress, item.key, answer,
                            &changes->decoded))
        *state = KEY_LEFT;
    else if (is_present && !agrees(changes, &item, answer))
        *state = KEY_CHANGED;
    else if (!is_present && *state == KEY_LEFT)
        *state = KEY_UNKNOWN;
}

static bool read_values(struct changes *changes, struct error *err) {
    const struct tier *tier = changes->progress->source->tier;
    struct store_call call = {
        changes->session->redis, tier, .scratch = &changes->name,
        .request = {.handler = on_value, .context = changes, .expected_error = "WRONGTYPE"}};
    for (size_t i = 0; i < changes->page.count; i++) {
        const struct item item = held_item(changes, i);
        if (changes->screen != NULL && item.state == KEY_UNKNOWN && tier->copies == 0)
            continue; /* it is absent */
        call.key = item.key;
        call.request.tag = i;
        /* A key that has no row is taken to be as large as the last one that had. */
        if (item.kind == ITEM_VALUE)
            changes->value_bytes = item.value.length;
        call.request.reply_bytes = changes->value_bytes;
        if (!store_read(&call, err))
            return false;
    }
    return redis_drain(call.redis, err);
}

bool changes_flush(struct changes *changes, struct error *err) {
    struct page *page = &changes->page;
    if (page->count == 0)
        return true;
    bool ok = (changes->screen == NULL ||
               changes->screen(changes->context, changes->progress, page, err)) &&
              read_values(changes, err);
    for (size_t i = 0; ok && changes->take != NULL && i < page->count; i++) {
        const struct item item = held_item(changes, i);
        ok = changes->take(changes->context, changes->progress, &item, err);
    }
    page_clear(page);
    changes->large_item = NULL;
    return ok;
}

bool changes_add(struct changes *changes, struct tier_progress *progress, const struct item *item,
                 struct error *err) {
    struct item held = *item;
    if (item->value.length >= PAGE_BYTES) {
        if (!changes_flush(changes, err))
            return false;
        changes->large_item = item;
        held.value.length = 0;
    }
    changes->progress = progress;
    page_add(&changes->page, &held);
    const struct pacer pace = {
        .rate = source_pace(progress->source, progress->transfer->settings.pacers)};
    const size_t most = isinf(pace.rate) ? PAGE_ITEMS : pacer_portion(&pace, PAGE_ITEMS);
    return (changes->large_item == NULL && changes->page.count < most &&
            changes->page.bytes.length < PAGE_BYTES) ||
           changes_flush(changes, err);
}

void changes_free(struct changes *changes) {
    page_free(&changes->page);
    buffer_free(&changes->name);
    arena_free(&changes->decoded);
}
