#include "write/head_start.h"

#include "source/headcount.h"
#include "source/query_rows.h"

/* Fewer rows are read in about the time that a headcount takes to start. */
enum { LEAST_ROWS = 50000 };

/* The server measures text in its own encoding, and a shard's count depends on each row's key. */
static bool may_have_headcount(const struct flow *flow, bool must_fit) {
    const struct source *source = flow->source;
    const struct transfer_settings *settings = &flow->transfer->settings;
    const struct session *session = source->session;
    return source->can_stream && !source->is_counted && settings->shard.count == 1 &&
           isinf(source_pace(source, settings->pacers)) && session->pg_settings.connections > 1 &&
           (!must_fit || (source->row_bound.weights != NULL && postgres_is_utf8(session->pg)));
}

bool head_start_take(struct transfer *writing, bool must_fit, struct error *err) {
    struct flow *const end = writing->flows + writing->flow_count, *largest = NULL;
    double most = LEAST_ROWS;
    for (struct flow *flow = writing->flows; flow < end; flow++) {
        double rows = 0;
        if (may_have_headcount(flow, must_fit) && !headcount_guess(flow->source, &rows, err))
            return false;
        if (rows >= most) {
            most = rows;
            largest = flow;
        }
    }
    if (largest == NULL)
        return true;
    for (struct flow *flow = writing->flows; flow < end; flow++)
        if (flow != largest && !flow_count(flow, err))
            return false;
    return headcount_take(largest->source, must_fit, err);
}

/* The footprint of the first `rows` of a source's items, which end at `offset`. */
struct measured {
    uint64_t rows, offset;
    double bytes;
};

/* With a `stands_for` above 0, the rows also go into `fit`. */
static bool measure_until(struct measured *measured, uint64_t rows, struct source *source,
                          struct fit *fit, double stands_for, struct error *err) {
    for (; measured->rows < rows; measured->rows++) {
        struct item item;
        if (!item_load(&source->items, &measured->offset, &item, err))
            return false;
        if (item.kind == ITEM_BAD)
            continue;
        const double bytes = (double)footprint(fit->layout, source->tier->value.type,
                                               item.key.length, item.value, 0);
        measured->bytes += bytes;
        if (stands_for > 0)
            fit_add(fit, item.key, bytes, stands_for, true);
    }
    return true;
}

/* The rows to come are taken to be as far below their bound as the first ones are. */
static bool add_likely_size(struct source *source, double most, struct fit *fit,
                            struct error *err) {
    const struct headcount *headcount = &source->headcount;
    struct measured first = {0};
    if (!measure_until(&first, QUERY_FIRST_ROWS, source, fit, 0, err))
        return false;
    const double stands_for =
        fmin(footprint_most(headcount->rows, headcount->most_bytes) /
                 footprint_most(QUERY_FIRST_ROWS, query_rows_bounds(source).first),
             most / first.bytes);
    return measure_until(&(struct measured){0}, QUERY_FIRST_ROWS, source, fit, fmax(stands_for, 1),
                         err);
}

bool head_start_add_to_fit(struct source *source, struct fit *fit, struct error *err) {
    const struct headcount *headcount = &source->headcount;
    struct measured read = {0};
    for (bool is_running = true; is_running;) {
        if (!measure_until(&read, source->total, source, fit, 0, err))
            return false;
        const uint64_t bound = query_rows_bounds(source).all;
        if (read.rows >= headcount->rows || bound > headcount->most_bytes)
            break;
        const double most =
            read.bytes + footprint_most(headcount->rows - read.rows, headcount->most_bytes - bound);
        if (read.rows >= QUERY_FIRST_ROWS && fit_has_room_for(fit, most))
            return add_likely_size(source, most, fit, err);
        if (!query_rows_read_on(source, &is_running, err))
            return false;
    }
    source->headcount = (struct headcount){0};
    return true;
}
