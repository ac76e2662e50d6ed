#include "job/shape.h"

#include "core/json.h"
#include "core/resp.h"

#include <jansson.h>
#include <math.h>

/* For what MULTI cannot do: a condition, or a proxy.
 * ARGV: mode, "=" and the marker or nothing, expiry command, its argument, add command, words.
 * It tells its lookups, which Redis counts: minus its hits if it kept the key, else 1 for a miss
 * or 2 for two hits. It spares DEL where it can, since a moving slot takes no new keys. */
#define STORE_SCRIPT                                                                               \
    "local k,a,n=KEYS[1],ARGV,0 "                                                                  \
    "local function expire() if a[3]~='' then redis.call(a[3],k,a[4]) end end "                    \
    "if a[1]~='overwrite' then n=1 if redis.call('EXISTS',k)==1 then if a[2]~='' then n=2 end "    \
    "local v=n==2 and redis.pcall('GET',k) "                                                       \
    "if type(v)=='table' and not v.err:find('WRONGTYPE') then return v end "                       \
    "if v~=a[2]:sub(2) then "                                                                      \
    "if a[1]=='extend' then expire() end return -n end end end "                                   \
    "expire() " /* first: if it is denied, nothing has changed yet */                              \
    "if a[1]=='overwrite' then redis.call('DEL',k) end "                                           \
    "for i=6,#a,1000 do redis.call(a[5],k,unpack(a,i,math.min(i+999,#a))) end "                    \
    "expire() return n"

struct slice shape_name(const struct tier *tier, struct slice key, size_t index,
                        struct buffer *scratch) {
    if (tier->copies == 0)
        return key;
    scratch->length = 0;
    buffer_add(scratch, key);
    buffer_add_char(scratch, ':');
    buffer_add_number(scratch, index + 1);
    return buffer_slice(scratch);
}

static void add_label(struct buffer *out, char before, const char *name) {
    buffer_add_char(out, before);
    json_add_string(out, slice_of(name));
    buffer_add_char(out, ':');
}

struct slice shape_string(const struct tier *tier, const struct item *item,
                          const struct expiry *expiry, struct buffer *scratch) {
    const struct logical_rule *logical = &tier->logical_expiry;
    if (item->kind == ITEM_MISSING)
        return tier->missing.bytes;
    if (!logical->enabled)
        return item->value;
    scratch->length = 0;
    add_label(scratch, '{', logical->data);
    buffer_add(scratch, item->value);
    add_label(scratch, ',', logical->field);
    buffer_add_number(scratch,
                      (uint64_t)expiry->at_ms / (logical->unit == STAMP_SECONDS ? 1000 : 1));
    buffer_add_char(scratch, '}');
    return buffer_slice(scratch);
}

struct slice shape_unwrap(const struct tier *tier, struct slice stored, struct buffer *scratch) {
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

double shape_stamp(const struct tier *tier, struct slice stored) {
    json_t *envelope =
        json_loadb(stored.data, stored.length, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    const json_t *stamp = json_object_get(envelope, tier->logical_expiry.field);
    const double value = json_is_number(stamp) ? json_number_value(stamp) : (double)NAN;
    json_decref(envelope);
    return tier->logical_expiry.unit == STAMP_SECONDS ? value : value / 1000;
}

void shape_add_read(struct buffer *out, enum value_format format, struct slice name) {
    if (format == FORMAT_LIST)
        RESP(out, LITERAL("LRANGE"), name, LITERAL("0"), LITERAL("-1"));
    else if (format == FORMAT_ZSET)
        RESP(out, LITERAL("ZRANGE"), name, LITERAL("0"), LITERAL("-1"), LITERAL("WITHSCORES"));
    else
        RESP(out,
             slice_of(format == FORMAT_HASH  ? "HGETALL"
                      : format == FORMAT_SET ? "SMEMBERS"
                                             : "GET"),
             name);
}

bool shape_is_absent(enum value_format format, const reply *answer) {
    return format_is_string(format) ? reply_is_nil(answer) : reply_count(answer) == 0;
}

/* The key's own end: as an option of SET, as a command, and their argument. */
struct lifetime {
    struct slice option, command;
    uint64_t amount;
};

static struct lifetime lifetime_of(const struct write *write) {
    const struct logical_rule *logical = &write->tier->logical_expiry;
    const double grace =
        logical->enabled && write->item->kind != ITEM_MISSING ? ceil(logical->grace) : 0;
    if (isinf(grace))
        return (struct lifetime){LITERAL(""), LITERAL(""), 0};
    if (write->expiry.pinned) /* a moment stays right however long the command is delayed */
        return (struct lifetime){LITERAL("PXAT"), LITERAL("PEXPIREAT"),
                                 (uint64_t)write->expiry.at_ms + (uint64_t)grace * 1000};
    return (struct lifetime){LITERAL("EX"), LITERAL("EXPIRE"),
                             (uint64_t)write->expiry.ttl + (uint64_t)grace};
}

static void add_string(struct buffer *out, const struct write *write, struct lifetime lifetime,
                       bool keep) {
    const bool expires = lifetime.option.length > 0;
    if (!keep && expires && !write->expiry.pinned) {
        buffer_add(out, LITERAL("*4\r\n$5\r\nSETEX\r\n"));
        resp_add(out, write->name);
        resp_add_number(out, lifetime.amount);
        resp_add(out, write->string);
        return;
    }
    resp_begin(out, 3 + (size_t)keep + 2 * (size_t)expires);
    resp_add(out, LITERAL("SET"));
    resp_add(out, write->name);
    resp_add(out, write->string);
    if (keep)
        resp_add(out, LITERAL("NX"));
    if (expires) {
        resp_add(out, lifetime.option);
        resp_add_number(out, lifetime.amount);
    }
}

static uint8_t add_transaction(struct buffer *out, const struct write *write,
                               struct lifetime lifetime) {
    buffer_add(out, LITERAL("*1\r\n$5\r\nMULTI\r\n"));
    RESP(out, LITERAL("UNLINK"), write->name);
    resp_begin(out, 2 + (size_t)write->item->words);
    resp_add(out, slice_of(format_add_command(write->tier->value.format)));
    resp_add(out, write->name);
    buffer_add(out, write->item->value);
    RESP(out, lifetime.command, write->name, decimal(lifetime.amount, (char[DIGITS_MAX]){0}));
    buffer_add(out, LITERAL("*1\r\n$4\r\nEXEC\r\n"));
    return 4;
}

static void add_script(struct buffer *out, const struct write *write, struct lifetime lifetime,
                       bool keep) {
    const struct item *item = write->item;
    const struct slice marker = write->tier->missing.bytes;
    const bool extends = item->state == KEY_DUE && item->kind != ITEM_MISSING;
    resp_begin(out, 9 + MAX((size_t)item->words, 1));
    resp_add(out, LITERAL("EVAL"));
    resp_add(out, LITERAL(STORE_SCRIPT));
    resp_add_number(out, 1);
    resp_add(out, write->name);
    resp_add(out, slice_of(!keep ? "overwrite" : extends ? "extend" : "keep"));
    resp_add_header(out, '$', marker.length + (marker.data != NULL));
    if (marker.data != NULL) {
        buffer_add_char(out, '=');
        buffer_add(out, marker);
    }
    buffer_add(out, LITERAL("\r\n"));
    resp_add(out, lifetime.command);
    resp_add_number(out, lifetime.amount);
    resp_add(out, slice_of(format_add_command(write->tier->value.format)));
    if (item->words > 0)
        buffer_add(out, item->value);
    else
        resp_add(out, write->string);
}

uint8_t shape_add_write(struct buffer *out, const struct write *write) {
    const struct lifetime lifetime = lifetime_of(write);
    const bool keep = write->tier->write.existing == EXISTING_KEEP,
               is_string = write->item->words == 0;
    if (is_string && !(keep && write->item->state != KEY_UNKNOWN))
        add_string(out, write, lifetime, keep);
    else if (!keep && !write->through_proxy)
        return add_transaction(out, write, lifetime);
    else
        add_script(out, write, lifetime, keep);
    return 0;
}

bool shape_take_reply(struct redis *redis, const reply *answer) {
    const long long lookups = reply_number(answer);
    for (long long i = 0; i < MIN(llabs(lookups), 2); i++)
        redis_note_read(redis, lookups != 1);
    return !reply_is_nil(answer) && lookups >= 0;
}

void shape_announce(const struct tier *tier, struct redis *redis, struct slice name) {
    if (tier->write.publish == NULL)
        return;
    RESP(redis_command(redis), LITERAL("PUBLISH"), slice_of(tier->write.publish), name);
    redis_push(redis, &(struct request){.key = name});
}
