#include "stats/ranking.h"

static int by_height(const void *a, const void *b) {
    const uint64_t first = ((const struct key_counter *)a)->height,
                   second = ((const struct key_counter *)b)->height;
    return (first < second) - (first > second);
}

/* Lowers every counter by the median, and drops those that reach zero: at least half of them. */
static void drop_rare_keys(struct frequent *frequent) {
    qsort(frequent->counters, frequent->count, sizeof *frequent->counters, by_height);
    const uint64_t median = frequent->counters[frequent->count / 2].height;
    while (frequent->count > 0 && frequent->counters[frequent->count - 1].height <= median)
        buffer_free(&frequent->counters[--frequent->count].key);
    number_map_clear(&frequent->numbers);
    for (size_t i = 0; i < frequent->count; i++) {
        frequent->counters[i].height -= median;
        *number_map_at(&frequent->numbers,
                       slice_hash(buffer_slice(&frequent->counters[i].key), 0)) = (uint32_t)i + 1;
    }
}

void frequent_count(struct frequent *frequent, struct slice key) {
    if (frequent->count == frequent->limit)
        drop_rare_keys(frequent);
    uint32_t *number = number_map_at(&frequent->numbers, slice_hash(key, 0));
    if (*number == 0) {
        APPEND(frequent->counters, frequent->count, frequent->capacity, (struct key_counter){0});
        buffer_add(&frequent->counters[frequent->count - 1].key, key);
        *number = (uint32_t)frequent->count;
    }
    frequent->counters[*number - 1].reads++;
    frequent->counters[*number - 1].height++;
}

void frequent_rank(const struct frequent *frequent, struct ranking *ranking) {
    for (size_t i = 0; i < frequent->count; i++)
        ranking_offer(ranking, buffer_slice(&frequent->counters[i].key),
                      (double)frequent->counters[i].reads);
}

void frequent_free(struct frequent *frequent) {
    for (size_t i = 0; i < frequent->count; i++)
        buffer_free(&frequent->counters[i].key);
    free(frequent->counters);
    number_map_free(&frequent->numbers);
    *frequent = (struct frequent){0};
}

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
