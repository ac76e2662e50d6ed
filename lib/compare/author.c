/* Tells by the record who wrote a key: the application, this tier, or another run. */
#include "compare/record.h"

/* Of a key that was not read only the type is known, or that it is not the tier's. */
static bool may_have_type(const struct record_entry *entry, const struct cached_key *cached,
                          enum stored_type planned) {
    const uint64_t type = entry->shape.type == STORED_DATA_FIELD ? STORED_HASH : entry->shape.type;
    return cached->state == CACHED_OTHER_TYPE ? entry->shape.type != planned
                                              : type == cached->stored.type;
}

static bool is_of_job(const struct record_entry *entry, const struct session *session) {
    for (size_t i = 0; i < session->result->tier_count; i++)
        if (session->records[i].entry.definition == entry->definition)
            return true;
    return false;
}

enum author record_author(const struct run_record *record, const struct cached_key *cached,
                          const struct source *source, uint64_t definition, bool could_be_own,
                          struct arena *arena) {
    const double now = session_time(source->session);
    const enum print_match print = record_match_print(record, cached);
    if (print == PRINT_OTHER || record->entry_count == 0)
        return AUTHOR_APPLICATION;
    const bool was_read = cached->state == CACHED_READ;
    const struct value_shape shape =
        was_read ? shape_of(&cached->stored, arena) : (struct value_shape){0};
    const uint64_t digest = was_read ? stored_digest(&cached->stored) : 0;
    FOR_EACH (entry, record->entries, record->entry_count) {
        const bool is_present = entry->definition == definition,
                   is_alike = was_read ? entry_has_shape(entry, &shape, &cached->stored) ||
                                             entry->marker == digest
                                       : may_have_type(entry, cached, source->tier->value.type);
        if ((double)entry->until < now || (cached->lacks_ttl && !(entry->flags & FLAG_ENDLESS)) ||
            !(is_alike || print == PRINT_SAME))
            continue;
        if (!is_present)
            return (entry->flags & FLAG_PROVED) &&
                           !(definition != 0 && is_of_job(entry, source->session))
                       ? AUTHOR_APPLICATION
                       : AUTHOR_OTHER_RUN;
        if (could_be_own || print == PRINT_SAME)
            return AUTHOR_THIS_TIER;
    }
    return AUTHOR_APPLICATION;
}

bool record_has_like(const struct run_record *record, const struct cached_key *cached,
                     struct arena *arena) {
    const enum print_match print = record_match_print(record, cached);
    if (print != PRINT_NONE)
        return print == PRINT_SAME;
    const struct value_shape shape = shape_of(&cached->stored, arena);
    FOR_EACH (entry, record->entries, record->entry_count)
        if (entry_has_shape(entry, &shape, &cached->stored) && entry->shape.kinds == shape.kinds)
            return true;
    return false;
}
