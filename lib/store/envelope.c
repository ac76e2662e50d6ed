#include "store/envelope.h"

#include "value/json.h"

/* The framework's own stamp, if it has one and `bytes` are one of its entries. */
static const struct own_stamp *own_stamp_of(const struct tier *tier, struct slice bytes) {
    const struct own_stamp *stamp = frameworks[tier->cache.framework]->stamp;
    return stamp != NULL && stamp->is_entry(bytes) ? stamp : NULL;
}

static struct slice without_own_stamp(const struct tier *tier, struct slice stored,
                                      struct buffer *scratch) {
    const struct own_stamp *own = own_stamp_of(tier, stored);
    return own != NULL ? own->drop(stored, scratch) : stored;
}

static void add_label(struct buffer *out, char before, const char *name) {
    buffer_add_char(out, before);
    json_add_string(out, slice_of(name));
    buffer_add_char(out, ':');
}

struct slice envelope_wrap(const struct tier *tier, const struct item *item,
                           const struct expiry *expiry, struct buffer *scratch) {
    const struct logical_rule *logical = &tier->logical_expiry;
    const struct slice bare = item->kind == ITEM_MISSING ? tier->missing.bytes : item->value;
    const struct own_stamp *own = own_stamp_of(tier, bare);
    if (own != NULL)
        return own->add(bare, expiry->at_ms, scratch);
    if (item->kind == ITEM_MISSING || !logical->enabled)
        return bare;
    scratch->length = 0;
    add_label(scratch, '{', logical->data);
    buffer_add(scratch, item->value);
    add_label(scratch, ',', logical->field);
    buffer_add_number(scratch,
                      (uint64_t)expiry->at_ms / (logical->unit == STAMP_SECONDS ? 1000 : 1));
    buffer_add_char(scratch, '}');
    return buffer_slice(scratch);
}

struct slice envelope_unwrap(const struct tier *tier, struct slice stored, struct buffer *scratch) {
    if (!tier->logical_expiry.enabled)
        return without_own_stamp(tier, stored, scratch);
    scratch->length = 0;
    add_label(scratch, '{', tier->logical_expiry.data);
    if (!slice_starts(stored, buffer_slice(scratch)))
        return (struct slice){0};
    stored = slice_from(stored, scratch->length);
    scratch->length = 0;
    add_label(scratch, ',', tier->logical_expiry.field);
    const char *colon = memrchr(stored.data, ':', stored.length);
    const size_t end = colon != NULL ? (size_t)(colon - stored.data) + 1 : 0;
    if (end < scratch->length ||
        !slice_starts(slice_from(stored, end - scratch->length), buffer_slice(scratch)))
        return (struct slice){0};
    return (struct slice){stored.data, end - scratch->length};
}

bool envelope_is_marker(const struct tier *tier, struct slice stored, struct buffer *scratch) {
    return slice_equal(without_own_stamp(tier, stored, scratch), tier->missing.bytes);
}

double envelope_stamp(const struct tier *tier, struct slice stored) {
    const struct own_stamp *own = own_stamp_of(tier, stored);
    if (own != NULL) {
        const double stamp = own->read_ms(stored);
        return isnan(stamp) ? NEVER : stamp / 1000;
    }
    if (!tier->logical_expiry.enabled)
        return NAN;
    const double value = json_member_number(stored, slice_of(tier->logical_expiry.field));
    return tier->logical_expiry.unit == STAMP_SECONDS ? value : value / 1000;
}
