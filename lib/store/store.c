#include "store/store.h"

#include "write.lua.h"

#define DISCARD_SCRIPT STORE_SPARE_SCRIPT "return redis.call(ARGV[1],KEYS[1])"

void store_add_read(struct buffer *out, enum stored_type type, struct slice name) {
    if (type == STORED_LIST)
        RESP(out, LITERAL("LRANGE"), name, LITERAL("0"), LITERAL("-1"));
    else if (type == STORED_ZSET)
        RESP(out, LITERAL("ZRANGE"), name, LITERAL("0"), LITERAL("-1"), LITERAL("WITHSCORES"));
    else if (type == STORED_DATA_FIELD)
        RESP(out, LITERAL("HGET"), name, LITERAL("data"));
    else
        RESP(out,
             slice_of(type == STORED_HASH  ? "HGETALL"
                      : type == STORED_SET ? "SMEMBERS"
                                           : "GET"),
             name);
}

bool store_is_absent(enum stored_type type, const reply *answer) {
    return stored_is_bytes(type) ? reply_is_nil(answer) : reply_count(answer) == 0;
}

/* How a key's expiry is set: by an option of SET or by a command. Both take `amount`. */
struct lifetime {
    struct slice option, command;
    uint64_t amount;
};

static struct lifetime lifetime_of(const struct write *write) {
    const struct logical_rule *logical = &write->tier->logical_expiry;
    const double grace =
        logical->enabled && write->item->kind != ITEM_MISSING ? ceil(logical->grace) : 0;
    if (isinf(grace) || write->expiry.is_endless)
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

static size_t count_contents(const struct write *write) {
    return write_type(write) == STORED_DATA_FIELD ? 6 : MAX((size_t)write->item->words, 1);
}

/* What follows the key in the command that adds. To ASP.NET, -1 means no expiry of its own, so
 * that the key's TTL alone counts. */
static void add_contents(struct buffer *out, const struct write *write) {
    if (write_type(write) == STORED_DATA_FIELD)
        buffer_add(out, LITERAL("$6\r\nabsexp\r\n$2\r\n-1\r\n$6\r\nsldexp\r\n$2\r\n-1\r\n"
                                "$4\r\ndata\r\n"));
    if (write->item->words > 0)
        buffer_add(out, write->item->value);
    else
        resp_add(out, write->string);
}

static uint8_t add_transaction(struct buffer *out, const struct write *write,
                               struct lifetime lifetime) {
    buffer_add(out, LITERAL("*1\r\n$5\r\nMULTI\r\n"));
    RESP(out, LITERAL("UNLINK"), write->name);
    resp_begin(out, 2 + count_contents(write));
    resp_add(out, slice_of(stored_add_command(write_type(write))));
    resp_add(out, write->name);
    add_contents(out, write);
    const bool expires = lifetime.command.length > 0;
    if (expires)
        RESP(out, lifetime.command, write->name, DECIMAL(lifetime.amount));
    buffer_add(out, LITERAL("*1\r\n$4\r\nEXEC\r\n"));
    return 3 + expires;
}

static bool keeps_existing(const struct write *write) {
    return write->tier->write.existing == EXISTING_KEEP && write->item->state != KEY_CHANGED;
}

static bool spares_endless(const struct write *write) {
    return write->tier->write.existing == EXISTING_KEEP && tier_spares_endless_keys(write->tier);
}

void store_add_terms(struct buffer *out, const struct write *write) {
    const struct lifetime lifetime = lifetime_of(write);
    const struct slice marker = write->tier->missing.bytes;
    const bool keep = keeps_existing(write),
               extends = write->item->state == KEY_DUE && write->item->kind != ITEM_MISSING;
    resp_add(out, slice_of(keep                    ? (extends ? "extend" : "keep")
                           : spares_endless(write) ? "replace"
                                                   : "overwrite"));
    resp_add_header(out, '$', marker.length + (marker.data != NULL));
    if (marker.data != NULL) {
        buffer_add_char(out, write_type(write) == STORED_DATA_FIELD ? '#' : '=');
        buffer_add(out, marker);
    }
    buffer_add(out, LITERAL("\r\n"));
    resp_add(out, lifetime.command);
    resp_add_number(out, lifetime.amount);
}

static void add_script(struct buffer *out, const struct write *write) {
    resp_begin(out, 5 + STORE_TERMS + count_contents(write));
    resp_add(out, LITERAL("EVAL"));
    resp_add(out, LITERAL(STORE_SCRIPT));
    resp_add_number(out, 1);
    resp_add(out, write->name);
    store_add_terms(out, write);
    resp_add(out, slice_of(stored_add_command(write_type(write))));
    add_contents(out, write);
}

uint8_t store_add_write(struct buffer *out, const struct write *write) {
    const struct lifetime lifetime = lifetime_of(write);
    const bool keep = keeps_existing(write),
               is_string = write->item->words == 0 && write_type(write) != STORED_DATA_FIELD;
    if (write_form(write) == COPIED_DUMP)
        /* to RESTORE, a moment of 0 means no expiry */
        RESP(out, LITERAL("RESTORE"), write->name, DECIMAL((uint64_t)write->expiry.at_ms),
             write->item->value, LITERAL("REPLACE"), LITERAL("ABSTTL"));
    else if (is_string && (keep ? write->item->state == KEY_UNKNOWN : !spares_endless(write)))
        add_string(out, write, lifetime, keep);
    else if (!keep && !spares_endless(write) && !write->through_proxy)
        return add_transaction(out, write, lifetime);
    else
        add_script(out, write);
    return 0;
}

bool store_take_reply(struct redis *redis, const reply *answer) {
    const long long lookups = reply_number(answer);
    for (long long i = 0; i < (lookups == 3 ? 1 : MIN(llabs(lookups), 2)); i++)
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

enum key_operation { READ, TTL, DELETE, DISCARD };

static bool send_to_copies(const struct store_call *call, enum key_operation operation,
                           struct error *err) {
    const enum stored_type type = call->tier->value.type;
    for (size_t copy = 0; copy < tier_copies(call->tier); copy++) {
        struct request request = call->request;
        request.key = key_copy_name(call->key, call->tier->copies, copy, call->scratch);
        struct buffer *out = redis_command(call->redis);
        if (operation == READ)
            store_add_read(out, type, request.key);
        else if (operation == TTL)
            RESP(out, LITERAL("PTTL"), request.key);
        else if (operation == DISCARD)
            RESP(out, LITERAL("EVAL"), LITERAL(DISCARD_SCRIPT), LITERAL("1"), request.key,
                 slice_of(type == STORED_STRING ? "DEL" : "UNLINK"));
        else
            store_add_removal(out, type, request.key, redis_is_proxy(call->redis));
        if (!redis_send(call->redis, &request, err))
            return false;
    }
    return true;
}

bool store_read(const struct store_call *call, struct error *err) {
    return send_to_copies(call, READ, err);
}

bool store_ttl(const struct store_call *call, struct error *err) {
    return send_to_copies(call, TTL, err);
}

bool store_remove(const struct store_call *call, bool spares, struct error *err) {
    return send_to_copies(call, spares && tier_spares_endless_keys(call->tier) ? DISCARD : DELETE,
                          err);
}

void store_count_removal(struct redis *redis, const struct tier *tier, struct slice name,
                         uint64_t *keys) {
    uint64_t copy;
    store_announce(tier, redis, name);
    key_copy_split(&name, tier->copies, &copy);
    *keys += copy <= 1;
}

bool store_take_discard(struct redis *redis, const struct tier *tier, struct slice name,
                        const reply *answer, uint64_t *keys) {
    if (tier_spares_endless_keys(tier))
        redis_note_read(redis, reply_number(answer) != 0);
    if (reply_number(answer) >= 0)
        store_count_removal(redis, tier, name, keys);
    return reply_number(answer) >= 0;
}

bool store_put(const struct store_call *call, struct write *write, write_preparer *prepare,
               struct large_collection *large, struct error *err) {
    bool ok = true;
    write->through_proxy = redis_is_proxy(call->redis);
    for (size_t copy = 0; ok && copy < tier_copies(call->tier); copy++) {
        struct request request = call->request;
        request.key = key_copy_name(call->key, call->tier->copies, copy, call->scratch);
        write->name = request.key;
        if (!prepare(write, &request, err))
            return false;
        if (write_form(write) == COPIED_STREAM || large_collection_is_needed(write->item)) {
            ok = large_collection_store(large, call->redis, write, &request, err);
        } else {
            request.extra_replies = store_add_write(redis_command(call->redis), write);
            ok = redis_send(call->redis, &request, err);
        }
    }
    return ok;
}

bool store_take_put(struct redis *redis, const struct tier *tier, struct slice name,
                    const reply *answer) {
    const bool wrote = store_take_reply(redis, answer);
    if (wrote)
        store_announce(tier, redis, name);
    return wrote;
}

double store_take_expiry(struct redis *redis, const struct tier *tier, const reply *answer,
                         double now) {
    const bool is_present = !reply_is_nil(answer) && reply_number(answer) != -2;
    redis_note_read(redis, is_present);
    if (!is_present)
        return NAN;
    if (!envelope_has_stamp(tier))
        return reply_number(answer) == -1 ? NEVER : now + (double)reply_number(answer) / 1000;
    const double stamp = envelope_stamp(tier, reply_text(answer));
    return isnan(stamp) ? now : stamp;
}
