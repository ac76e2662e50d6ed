#include "session/result.h"

enum { HASHES_KEPT = 10000 };

uint64_t tally_pending(const struct tally *tally) {
    uint64_t settled = 0;
    for (enum count count = COUNT_WRITTEN; count <= COUNT_BAD; count++)
        settled += tally->counts[count];
    return tally->planned - MIN(settled, tally->planned);
}

struct tally result_totals(const struct result *result) {
    struct tally totals = {.is_known = result->tiers != NULL};
    for (size_t i = 0; result->tiers != NULL && i < result->tier_count; i++) {
        const struct tally *tally = &result->tiers[i].tally;
        totals.planned += tally->planned;
        totals.is_known &= tally->is_known;
        for (enum count count = 0; count < COUNT_KINDS; count++)
            totals.counts[count] += tally->counts[count];
    }
    return totals;
}

/* refresh --every runs for months, so later notes leave only a hash, in a set of bounded size. */
static bool is_new_by_hash(struct notes *notes, const char *text) {
    const uint64_t hash = slice_hash(slice_of(text), 0);
    if (number_map_get(&notes->unkept, hash) > 0)
        return false;
    if (notes->unkept.count == HASHES_KEPT)
        number_map_clear(&notes->unkept);
    *number_map_at(&notes->unkept, hash) = 1;
    return true;
}

static void notes_free(struct notes *notes) {
    free(notes->at);
    number_map_free(&notes->unkept);
}

bool result_note(struct result *result, struct notes *notes, const char *text) {
    for (size_t i = 0; i < notes->count; i++)
        if (strcmp(notes->at[i], text) == 0)
            return false;
    if (notes->count == NOTES_KEPT)
        return is_new_by_hash(notes, text);
    notes->at = grow(notes->at, notes->count, &notes->capacity, sizeof *notes->at);
    notes->at[notes->count++] = arena_copy(&result->arena, text, strlen(text));
    return true;
}

void result_free(struct result *result) {
    number_map_free(&result->expiries);
    notes_free(&result->warnings);
    notes_free(&result->not_checked);
    notes_free(&result->findings);
    arena_free(&result->arena);
    *result = (struct result){0};
}
