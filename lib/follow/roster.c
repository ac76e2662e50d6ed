#include "follow/roster.h"

enum { KEYS_A_TURN = 2048 };

bool roster_add(struct roster *roster, struct slice key, struct error *err) {
    return !key_set_add(&roster->known, key, 0) || spool_add(&roster->names, key, err);
}

bool roster_prune(struct roster *roster, struct loop *loop,
                  bool (*keeps)(void *context, struct slice key, bool *is_kept, struct error *err),
                  void *context, struct error *err) {
    SCOPED(roster) kept = {0};
    SCOPED(buffer) key = {0};
    for (uint64_t offset = 0, count = 1; offset < spool_size(&roster->names); count++) {
        struct slice record;
        bool is_kept;
        if (!spool_read(&roster->names, &offset, &record, err))
            return false;
        buffer_set(&key, record);
        if (!keeps(context, buffer_slice(&key), &is_kept, err) ||
            (is_kept && !roster_add(&kept, buffer_slice(&key), err)) ||
            (count % KEYS_A_TURN == 0 && !loop_wait(loop, 0, err)))
            return false;
    }
    const struct roster former = *roster;
    *roster = kept;
    kept = former;
    return true;
}

void roster_free(struct roster *roster) {
    spool_free(&roster->names);
    key_set_free(&roster->known);
}
