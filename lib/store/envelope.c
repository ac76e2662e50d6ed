#include "store/envelope.h"

#include "base/clock.h"
#include "value/frameworks/keyv.h"
#include "value/json.h"
#include "value/json_member.h"

#define KEYV_STAMP ",\"expires\":"

static bool is_keyv_entry(const struct tier *tier, struct slice bytes) {
    return tier->cache.framework == FRAMEWORK_KEYV && slice_starts(bytes, LITERAL(KEYV_OPENING)) &&
           bytes.data[bytes.length - 1] == '}';
}

static struct slice add_keyv_stamp(struct slice entry, const struct expiry *expiry,
                                   struct buffer *scratch) {
    scratch->length = 0;
    buffer_add(scratch, (struct slice){entry.data, entry.length - strlen("}")});
    buffer_add(scratch, LITERAL(KEYV_STAMP));
    buffer_add_number(scratch, (uint64_t)expiry->at_ms);
    buffer_add_char(scratch, '}');
    return buffer_slice(scratch);
}

/* The stamp is the entry's last member, if it has one. Any other "expires" lies inside the value,
 * and so has more than one brace after it. */
static struct slice drop_keyv_stamp(struct slice entry, struct buffer *scratch) {
    const char *comma = memrchr(entry.data, ',', entry.length);
    const size_t end = comma != NULL ? (size_t)(comma - entry.data) : 0;
    const struct slice last = slice_from(entry, end);
    if (!slice_starts(last, LITERAL(KEYV_STAMP)) || memchr(last.data, '}', last.length - 1) != NULL)
        return entry;
    scratch->length = 0;
    buffer_add(scratch, (struct slice){entry.data, end});
    buffer_add_char(scratch, '}');
    return buffer_slice(scratch);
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
    if (is_keyv_entry(tier, bare))
        return add_keyv_stamp(bare, expiry, scratch);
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
        return is_keyv_entry(tier, stored) ? drop_keyv_stamp(stored, scratch) : stored;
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
    return slice_equal(is_keyv_entry(tier, stored) ? drop_keyv_stamp(stored, scratch) : stored,
                       tier->missing.bytes);
}

double envelope_stamp(const struct tier *tier, struct slice stored) {
    if (is_keyv_entry(tier, stored)) {
        const double stamp = json_member_number(stored, LITERAL("expires"));
        return isnan(stamp) ? NEVER : stamp / 1000;
    }
    if (!tier->logical_expiry.enabled)
        return NAN;
    const double value = json_member_number(stored, slice_of(tier->logical_expiry.field));
    return tier->logical_expiry.unit == STAMP_SECONDS ? value : value / 1000;
}
