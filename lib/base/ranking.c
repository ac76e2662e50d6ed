#include "base/ranking.h"

static int by_score(const void *left, const void *right) {
    const struct ranked *a = left, *b = right;
    const int order = (a->score < b->score) - (a->score > b->score);
    return order != 0 ? order : slice_compare(ranked_key(a), ranked_key(b));
}

static int by_key(const void *left, const void *right) {
    const int order = slice_compare(ranked_key(left), ranked_key(right));
    return order != 0 ? order : by_score(left, right);
}

void ranking_finish(struct ranking *ranking) {
    if (ranking->count == 0)
        return;
    qsort(ranking->at, ranking->count, sizeof *ranking->at, by_key);
    size_t kept = 1;
    for (size_t i = 1; i < ranking->count; i++) {
        if (slice_equal(ranked_key(&ranking->at[i]), ranked_key(&ranking->at[kept - 1])))
            free(ranking->at[i].key);
        else
            ranking->at[kept++] = ranking->at[i];
    }
    qsort(ranking->at, kept, sizeof *ranking->at, by_score);
    for (ranking->count = kept; ranking->count > ranking->limit;)
        free(ranking->at[--ranking->count].key);
    ranking->is_full = ranking->count == ranking->limit;
    if (ranking->count > 0)
        ranking->bar = ranking->at[ranking->count - 1].score;
}

/* Candidates pile up to twice the limit and are then cut back, which costs less than a heap. */
void ranking_offer(struct ranking *ranking, struct slice key, double score) {
    if (ranking->is_full && score <= ranking->bar)
        return;
    APPEND(ranking->at, ranking->count, ranking->capacity,
           (struct ranked){memcpy(allocate(key.length + 1, 1), key.data, key.length), key.length,
                           score});
    if (ranking->count >= ranking->limit * 2)
        ranking_finish(ranking);
}

void ranking_free(struct ranking *ranking) {
    for (size_t i = 0; i < ranking->count; i++)
        free(ranking->at[i].key);
    free(ranking->at);
    *ranking = (struct ranking){0};
}
