#include "commands/verify_value.h"

#include "key/segment.h"

void verify_keep_fields(const struct session *session, const struct tier *tier, struct slice key,
                        const struct difference *found) {
    struct result *result = session->result;
    const enum cells cells = session->options->values ? CELLS_SHOWN : CELLS_HIDDEN;
    struct verify_result *own = result->own;
    struct arena *arena = &result->arena;
    struct key_difference *kept = arena_allocate(arena, 1, sizeof *kept);
    *kept = (struct key_difference){.finding = result->findings.count - 1,
                                    .tier = tier->name,
                                    .key = key_masked(arena_slice(arena, key), arena),
                                    .total = found->total,
                                    .count = found->count};
    for (size_t i = 0; i < found->count; i++) {
        const struct field_difference *field = &found->fields[i];
        kept->fields[i] = (struct shown_field){
            arena_printf(arena, "%s", cells == CELLS_SHOWN ? field->path : field->field_path),
            field->app != NULL ? difference_show(field->app, cells, arena) : NULL,
            field->plan != NULL ? difference_show(field->plan, cells, arena) : NULL,
            difference_describe(field, cells, arena), field->kind};
    }
    *(own->last != NULL ? &own->last->next : &own->first) = kept;
    own->last = kept;
}
