#include "store/store.h"

#include "protocol/resp.h"
#include "value/json.h"
#include "value/json_member.h"

#include <math.h>

/* For what MULTI cannot do: a condition, or a proxy.
 * ARGV: those of store_add_terms, add command, words.
 * Redis checks its memory only at a script's first write, and only if that write could take memory,
 * so a SET that changes nothing comes first. The expiry is next: if it is denied, nothing has
 * changed yet. The script spares UNLINK where it can, since a moving slot takes no new keys. */
#define STORE_SCRIPT                                                                               \
    STORE_KEEP_SCRIPT                                                                              \
    "if redis.call('SET',k,'',n==1 and 'XX' or 'NX') then redis.call('DEL',k) end expire() "       \
    "if a[1]=='overwrite' then redis.call('UNLINK',k) end "                                        \
    "for i=6,#a,1000 do redis.call(a[5],k,unpack(a,i,math.min(i+999,#a))) end "                    \
    "expire() return n"

static void add_label(struct buffer *out, char before, const char *name) {
    buffer_add_char(out, before);
    json_add_string(out, slice_of(name));
    buffer_add_char(out, ':');
}

struct slice store_string(const struct tier *tier, const struct item *item,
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

struct slice store_unwrap(const struct tier *tier, struct slice stored, struct buffer *scratch) {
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

double store_stamp(const struct tier *tier, struct slice stored) {
    const double value = json_member_number(stored, slice_of(tier->logical_expiry.field));
    return tier->logical_expiry.unit == STAMP_SECONDS ? value : value / 1000;
}

void store_add_read(struct buffer *out, enum stored_type type, struct slice name) {
    if (type == STORED_LIST)
        RESP(out, LITERAL("LRANGE"), name, LITERAL("0"), LITERAL("-1"));
    else if (type == STORED_ZSET)
        RESP(out, LITERAL("ZRANGE"), name, LITERAL("0"), LITERAL("-1"), LITERAL("WITHSCORES"));
    else
        RESP(out,
             slice_of(type == STORED_HASH  ? "HGETALL"
                      : type == STORED_SET ? "SMEMBERS"
                                           : "GET"),
             name);
}

bool store_is_absent(enum stored_type type, const reply *answer) {
    return type == STORED_STRING ? reply_is_nil(answer) : reply_count(answer) == 0;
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
    resp_add(out, slice_of(stored_add_command(write->tier->value.type)));
    resp_add(out, write->name);
    buffer_add(out, write->item->value);
    RESP(out, lifetime.command, write->name, decimal(lifetime.amount, (char[DIGITS_MAX]){0}));
    buffer_add(out, LITERAL("*1\r\n$4\r\nEXEC\r\n"));
    return 4;
}

void store_add_terms(struct buffer *out, const struct write *write) {
    const struct lifetime lifetime = lifetime_of(write);
    const struct slice marker = write->tier->missing.bytes;
    const bool keep = write->tier->write.existing == EXISTING_KEEP,
               extends = write->item->state == KEY_DUE && write->item->kind != ITEM_MISSING;
    resp_add(out, slice_of(!keep ? "overwrite" : extends ? "extend" : "keep"));
    resp_add_header(out, '$', marker.length + (marker.data != NULL));
    if (marker.data != NULL) {
        buffer_add_char(out, '=');
        buffer_add(out, marker);
    }
    buffer_add(out, LITERAL("\r\n"));
    resp_add(out, lifetime.command);
    resp_add_number(out, lifetime.amount);
}

static void add_script(struct buffer *out, const struct write *write) {
    const struct item *item = write->item;
    resp_begin(out, 5 + STORE_TERMS + MAX((size_t)item->words, 1));
    resp_add(out, LITERAL("EVAL"));
    resp_add(out, LITERAL(STORE_SCRIPT));
    resp_add_number(out, 1);
    resp_add(out, write->name);
    store_add_terms(out, write);
    resp_add(out, slice_of(stored_add_command(write->tier->value.type)));
    if (item->words > 0)
        buffer_add(out, item->value);
    else
        resp_add(out, write->string);
}

uint8_t store_add_write(struct buffer *out, const struct write *write) {
    const struct lifetime lifetime = lifetime_of(write);
    const bool keep = write->tier->write.existing == EXISTING_KEEP,
               is_string = write->item->words == 0;
    if (is_string && !(keep && write->item->state != KEY_UNKNOWN))
        add_string(out, write, lifetime, keep);
    else if (!keep && !write->through_proxy)
        return add_transaction(out, write, lifetime);
    else
        add_script(out, write);
    return 0;
}

bool store_take_reply(struct redis *redis, const reply *answer) {
    const long long lookups = reply_number(answer);
    for (long long i = 0; i < MIN(llabs(lookups), 2); i++)
        redis_note_read(redis, lookups != 1);
    return !reply_is_nil(answer) && lookups >= 0;
}

void store_add_removal(struct buffer *out, enum stored_type type, struct slice name,
                       bool through_proxy) {
    if (type == STORED_STRING)
        RESP(out, LITERAL("DEL"), name);
    else if (through_proxy) /* twemproxy does not know UNLINK, but the server behind it does */
        RESP(out, LITERAL("EVAL"), LITERAL("return redis.call('UNLINK',KEYS[1])"), LITERAL("1"),
             name);
    else
        RESP(out, LITERAL("UNLINK"), name);
}

void store_announce(const struct tier *tier, struct redis *redis, struct slice name) {
    if (tier->write.publish == NULL)
        return;
    RESP(redis_command(redis), LITERAL("PUBLISH"), slice_of(tier->write.publish), name);
    redis_push(redis, &(struct request){.key = name});
}
