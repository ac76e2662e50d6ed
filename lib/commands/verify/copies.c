/* Checks the keys of a copy tier: the target's are read as the source's were, and their contents
 * are compared. */
#include "commands/verify/verify.h"

/* A copy may expire a little before its original. */
static const double EXPIRY_MARGIN = 1;
static void judge_value(const struct copy_check *check, const struct original *original,
                        const struct item *item) {
    const struct tier_progress *progress = check->progress;
    const struct copied copy = copied_of(item);
    const bool is_endless =
        tier_keeps_ttls(progress->source->tier) && isinf(original->copied.expires_at);
    if (copy.form != original->copied.form || copy.type != original->copied.type)
        check->find(progress, COUNT_WRONG_TYPE, item->key, "has another type than in the source");
    else if (item->row_digest != original->digest)
        check->find(progress, COUNT_DIFFERENT, item->key, "is different from the source's");
    else if (isinf(copy.expires_at) && !is_endless)
        check->find(progress, COUNT_NO_TTL, item->key, "has no TTL");
    else if (!isinf(copy.expires_at) && is_endless)
        check->find(progress, COUNT_DIFFERENT, item->key, "has a TTL, but the source's has none");
}

static bool judge_copy(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct copy_check *check = context;
    const struct original original = check->originals[check->answered++ % ORIGINALS];
    check->progress->result->tally.counts[COUNT_REDIS_KEYS]++;
    if (item->kind == ITEM_VALUE)
        judge_value(check, &original, item);
    else if (item->kind == ITEM_BAD)
        check->find(check->progress, COUNT_DIFFERENT, item->key, "is different from the source's");
    else if (original.copied.expires_at > session_time(check->reading.session) + EXPIRY_MARGIN)
        check->find(check->progress, COUNT_ABSENT, item->key, "is absent");
    return true;
}

bool copy_check_add(struct copy_check *check, struct tier_progress *progress,
                    const struct item *item, struct error *err) {
    struct session *session = progress->transfer->session;
    const struct write_rule *write = &progress->source->tier->write;
    if (item->kind == ITEM_MISSING) /* it has left the source since the scan */
        return true;
    if (check->progress != progress)
        check->reading = (struct key_reading){session,
                                              session->redis,
                                              pacer_portion(&session->key_pacer, write->batch),
                                              write->max_value_size,
                                              .digests = true,
                                              .handler = judge_copy,
                                              .context = check};
    check->progress = progress;
    if (check->reader == NULL)
        check->reader = key_reader_open(&check->reading);
    check->originals[check->asked++ % ORIGINALS] =
        (struct original){item->row_digest, copied_of(item)};
    progress->result->tally.counts[COUNT_WRITTEN]++;
    return session_pace(session, &session->key_pacer, 1, err) &&
           key_reader_add(check->reader, item->key, err) &&
           (check->asked - check->answered < ORIGINALS || copy_check_flush(check, err));
}

bool copy_check_flush(struct copy_check *check, struct error *err) {
    return check->reader == NULL || key_reader_flush(check->reader, err);
}
