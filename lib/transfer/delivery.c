#include "transfer/delivery.h"

#include "transfer/accounts.h"

static bool uses_command(const struct flow *flow) {
    return flow->source->command != NULL && !flow->transfer->sink.needs_only_keys;
}

bool delivery_check(const struct flow *flow, struct error *err) {
    return !uses_command(flow) || value_command_check(flow->source->command, err);
}

void delivery_begin(struct flow *flow) {
    if (uses_command(flow))
        value_command_begin(flow->source->command, &flow->transfer->session->loop, accounts_deliver,
                            flow);
}

static bool pass_on(struct flow *flow, const struct item *item, struct error *err) {
    return uses_command(flow) ? value_command_add(flow->source->command, item, err)
                              : accounts_deliver(flow, item, err);
}

/* Empty lists wait for the last pass, as markers do, so that the tier is judged first. */
bool delivery_add(void *context, const struct item *item, struct error *err) {
    struct flow *flow = context;
    const struct source *source = flow->source;
    if (!flow->is_marking || item->kind != ITEM_MISSING || !source_fills_empty_lists(source))
        return pass_on(flow, item, err);
    struct item empty = *item;
    empty.kind = source->empty_list.kind;
    empty.value = source->empty_list.value;
    empty.row_digest = DIGEST_OF_NO_ROW;
    return pass_on(flow, &empty, err);
}

bool delivery_flush(struct flow *flow, struct error *err) {
    return !uses_command(flow) || value_command_flush(flow->source->command, err);
}

void delivery_end(struct flow *flow) {
    if (uses_command(flow))
        value_command_end(flow->source->command);
}
