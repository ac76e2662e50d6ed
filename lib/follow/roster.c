#include "follow/roster.h"

enum { KEYS_A_TURN = 2048 };

bool roster_add(struct roster *roster, struct slice key, struct error *err) {
    const bool is_new = key_set_add(&roster->known, key, 0);
    return !(is_new || roster->is_being_pruned) || spool_add(&roster->names, key, err);
}

bool roster_prune(struct roster *roster, struct loop *loop,
                  bool (*keeps)(void *context, struct slice key, bool *is_kept, struct error *err),
                  void *context, struct error *err) {
    SCOPED(roster) kept = {0};
    SCOPED(buffer) key = {0};
    bool ok = true;
    roster->is_being_pruned = true;
    for (uint64_t offset = 0, count = 1; ok && offset < spool_size(&roster->names); count++) {
        struct slice record;
        bool is_kept;
        if (!(ok = spool_read(&roster->names, &offset, &record, err)))
            break;
        buffer_set(&key, record);
        ok = keeps(context, buffer_slice(&key), &is_kept, err) &&
             (!is_kept || roster_add(&kept, buffer_slice(&key), err)) &&
             (count % KEYS_A_TURN != 0 || loop_wait(loop, 0, err));
    }
    roster->is_being_pruned = false;
    if (!ok)
        return false;
    const struct roster former = *roster;
    *roster = kept;
    kept = former;
    return true;
}

void roster_free(struct roster *roster) {
    spool_free(&roster->names);
    key_set_free(&roster->known);
}
