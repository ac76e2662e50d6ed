#include "job/result.h"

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

bool result_note(struct result *result, struct notes *notes, const char *text) {
    if (notes->count == NOTES_KEPT) /* refresh --every runs for months */
        return false;
    for (size_t i = 0; i < notes->count; i++)
        if (strcmp(notes->at[i], text) == 0)
            return false;
    notes->at = grow(notes->at, notes->count, &notes->capacity, sizeof *notes->at);
    notes->at[notes->count++] = arena_copy(&result->arena, text, strlen(text));
    return true;
}

void result_free(struct result *result) {
    number_map_free(&result->expiries);
    number_map_free(&result->keyspace.after);
    ranking_free(&result->keyspace.ranking);
    free(result->warnings.at);
    free(result->not_checked.at);
    free(result->findings.at);
    arena_free(&result->arena);
    *result = (struct result){0};
}
