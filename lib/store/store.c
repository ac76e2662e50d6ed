#include "store/store.h"

#include "base/random.h"
#include "base/text.h"
#include "key/shard.h"
#include "protocol/resp.h"

#include <inttypes.h>
#include <math.h>

/* store_add_terms adds a script's first four arguments: the mode (overwrite, replace, keep or
 * extend); the tier's missing marker after "=", or after "#" if it lies in a hash's `data`, or ""
 * if there is none; the expiry command; and that command's argument. */
enum { STORE_TERMS = 4 };

/* Begins a script that takes those arguments. With keep or extend, it returns early if KEYS[1]
 * holds anything but the marker; extend renews the TTL first. With replace, it does so if the key
 * has no TTL. The answer `n` tells us the reads that Redis counted: -1 or -2 is a kept key with
 * that many hits; for a written key, 0 is no read, 1 is a miss, 2 is two hits, and 3 is one. */
#define STORE_KEEP_SCRIPT                                                                          \
    "local k,a,n=KEYS[1],ARGV,0 "                                                                  \
    "local function expire() if a[3]~='' then redis.call(a[3],k,a[4]) end end "                    \
    "if a[1]=='replace' then n=redis.call('PTTL',k) if n==-1 then return n end "                   \
    "n=n==-2 and 1 or 3 a[1]='overwrite' end "                                                     \
    "if a[1]~='overwrite' then n=1 if redis.call('EXISTS',k)==1 then if a[2]~='' then n=2 end "    \
    "local v=n==2 and redis.pcall(unpack(a[2]:sub(1,1)=='#' and {'HGET',k,'data'} or {'GET',k})) " \
    "if type(v)=='table' and not v.err:find('WRONGTYPE') then return v end "                       \
    "if v~=a[2]:sub(2) then "                                                                      \
    "if a[1]=='extend' then expire() end return -n end end end "

/* Stores a value and its TTL where MULTI will not do: under a condition, or through a proxy.
 * ARGV: those of store_add_terms, the command that adds (such as HSET), and its arguments.
 * Redis checks its memory only at a script's first write, and only if that write could take memory,
 * so a test SET comes first. The expiry is next: if an ACL denies it, nothing has changed yet.
 * UNLINK runs only to overwrite, since a migrating cluster slot takes no new keys. */
#define STORE_SCRIPT                                                                               \
    STORE_KEEP_SCRIPT                                                                              \
    "if redis.call('SET',k,'',n==1 and 'XX' or 'NX') then redis.call('DEL',k) end expire() "       \
    "if a[1]=='overwrite' then redis.call('UNLINK',k) end "                                        \
    "for i=6,#a,1000 do redis.call(a[5],k,unpack(a,i,math.min(i+999,#a))) end "                    \
    "expire() return n"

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
        RESP(out, lifetime.command, write->name, decimal(lifetime.amount, (char[DIGITS_MAX]){0}));
    buffer_add(out, LITERAL("*1\r\n$4\r\nEXEC\r\n"));
    return 3 + expires;
}

static bool keeps_existing(const struct write *write) {
    return write->tier->write.existing == EXISTING_KEEP && write->item->state != KEY_CHANGED;
}

static bool spares_endless(const struct write *write) {
    return write->tier->write.existing == EXISTING_KEEP && tier_spares_endless_keys(write->tier);
}

static void store_add_terms(struct buffer *out, const struct write *write) {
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

static enum copied_form form_of(const struct write *write) {
    return !write->tier->can.has_rows ? copied_of(write->item).form : COPIED_PLAIN;
}

/* To RESTORE, a moment of 0 means no expiry. */
static void add_restore(struct buffer *out, const struct write *write) {
    RESP(out, LITERAL("RESTORE"), write->name,
         decimal((uint64_t)write->expiry.at_ms, (char[DIGITS_MAX]){0}), write->item->value,
         LITERAL("REPLACE"), LITERAL("ABSTTL"));
}

uint8_t store_add_write(struct buffer *out, const struct write *write) {
    const struct lifetime lifetime = lifetime_of(write);
    const bool keep = keeps_existing(write),
               is_string = write->item->words == 0 && write_type(write) != STORED_DATA_FIELD;
    if (form_of(write) == COPIED_DUMP)
        add_restore(out, write);
    else if (is_string && (keep ? write->item->state == KEY_UNKNOWN : !spares_endless(write)))
        add_string(out, write, lifetime, keep);
    else if (!keep && !spares_endless(write) && !write->through_proxy)
        return add_transaction(out, write, lifetime);
    else
        add_script(out, write);
    return 0;
}

/* Whether a write's last reply says that the key was written. Counts the reads that the write made.
 */
static bool store_take_reply(struct redis *redis, const reply *answer) {
    const long long lookups = reply_number(answer);
    for (long long i = 0; i < (lookups == 3 ? 1 : MIN(llabs(lookups), 2)); i++)
        redis_note_read(redis, lookups != 1);
    return !reply_is_nil(answer) && lookups >= 0;
}

enum { STEP_WORDS = 1000, STEP_BYTES = 256 << 10, MOST_BUILDS = 3 };

/* Both scripts take the real key as KEYS[1], since a proxy picks the server by the first key, and
 * the temporary key as KEYS[2].
 * This one adds members to the temporary key, gives it 120 seconds to live, and returns its size.
 * ARGV: the command that counts, the expected size, the command that adds, and its arguments. A
 * smaller size means that the key was evicted (it returns -1); a larger one, that this step has run
 * before. If the add fails, as on a full Redis, the temporary key is removed. */
#define STEP_SCRIPT                                                                                \
    "local k,a=KEYS[2],ARGV local had,due=redis.call(a[1],k),tonumber(a[2]) "                      \
    "if had<due then redis.call('UNLINK',k) return -1 elseif had>due then return had end "         \
    "local added=redis.pcall(a[3],k,unpack(a,4)) local r=added "                                   \
    "if type(r)=='number' then r=redis.pcall('EXPIRE',k,120) end "                                 \
    "if type(r)~='number' then redis.pcall('UNLINK',k) return r end "                              \
    "return a[3]=='RPUSH' and added or had+added"

/* Renames the temporary key to the real one, and sets its TTL. ARGV: those of store_add_terms, the
 * command that counts, and the expected size. It answers like a direct write, but inside an array
 * if the size is wrong. RENAME and the expiry are tried first, so that an ACL that denies them
 * costs no data. UNLINK frees the old value in the background; RENAME alone would block Redis. */
#define SWAP_SCRIPT                                                                                \
    "local function swap() " STORE_KEEP_SCRIPT "local b=KEYS[2] "                                  \
    "if redis.call(a[5],b)~=tonumber(a[6]) then return {n} end "                                   \
    "redis.call('RENAME',b,b) expire() if a[3]=='' then redis.call('PERSIST',b) end "              \
    "redis.call('UNLINK',k) redis.call('RENAME',b,k) expire() return n end "                       \
    "local r=swap() redis.call('UNLINK',KEYS[2]) return r"

static struct slice count_command(const struct write *write) {
    return slice_of(stored_count_command(write_type(write)));
}

/* Chooses a temporary name in the key's cluster slot, by the key's hash tag where possible. */
static void large_collection_choose_name(struct large_collection *aside, struct slice key) {
    struct buffer *name = &aside->name;
    const struct shown prefix = show("preheat:building:%" PRIx64, random_entropy());
    struct slice tag = key;
    slice_split(&tag, '{');
    const char *end = memchr(tag.data, '}', tag.length);
    name->length = 0;
    buffer_printf(name, "%s{", prefix.text);
    buffer_add(name, end != NULL ? (struct slice){tag.data, (size_t)(end - tag.data)} : key);
    buffer_add_char(name, '}');
    if (cluster_slot(buffer_slice(name)) == cluster_slot(key))
        return;
    name->length = 0;
    cluster_key_in_slot(name, prefix.text, cluster_slot(key));
}

/* Begins an EVAL whose keys are the real one and the temporary one. */
static struct buffer *large_collection_begin_script(struct large_collection *aside,
                                                    struct slice script, struct slice key,
                                                    size_t arguments) {
    struct buffer *out = redis_command(aside->redis);
    resp_begin(out, 5 + arguments);
    resp_add(out, LITERAL("EVAL"));
    resp_add(out, script);
    resp_add_number(out, 2);
    resp_add(out, key);
    resp_add(out, buffer_slice(&aside->name));
    return out;
}

/* Sends the first words of `rest`, in whole pairs, and moves past them. `*members` becomes -1 if
 * the temporary key was evicted. */
static bool add_step(struct large_collection *aside, const struct write *write, struct slice *rest,
                     long long *members, struct error *err) {
    struct slice step = {rest->data, 0};
    size_t words = 0;
    for (; rest->length > 0 && (words % 2 == 1 || (words < STEP_WORDS && step.length < STEP_BYTES));
         words++) {
        resp_take(rest);
        step.length = (size_t)(rest->data - step.data);
    }
    struct buffer *out =
        large_collection_begin_script(aside, LITERAL(STEP_SCRIPT), write->name, 3 + words);
    resp_add(out, count_command(write));
    resp_add_number(out, (uint64_t)*members);
    resp_add(out, slice_of(stored_add_command(write_type(write))));
    buffer_add(out, step);
    reply *answer = redis_call(aside->redis, (struct request){.key = write->name}, err);
    if (answer == NULL)
        return false;
    redis_note_read(aside->redis, *members > 0 && reply_number(answer) > 0);
    *members = reply_number(answer);
    reply_free(answer);
    return true;
}

static void on_swap(void *context, uint64_t tag, struct slice key, const reply *answer) {
    struct large_collection *aside = context;
    aside->is_answered = reply_is_number(answer);
    if (!aside->is_answered) {
        store_take_reply(aside->redis, reply_at(answer, 0));
        redis_note_read(aside->redis, false);
        return;
    }
    if (reply_number(answer) >= 0)
        redis_note_read(aside->redis, true);
    aside->outcome.handler(aside->outcome.context, tag, key, answer);
}

static bool swap(struct large_collection *aside, const struct write *write, long long members,
                 struct error *err) {
    struct buffer *out =
        large_collection_begin_script(aside, LITERAL(SWAP_SCRIPT), write->name, STORE_TERMS + 2);
    store_add_terms(out, write);
    resp_add(out, count_command(write));
    resp_add_number(out, (uint64_t)members);
    struct request request = aside->outcome;
    request.handler = on_swap;
    request.context = aside;
    redis_push(aside->redis, &request);
    return redis_drain(aside->redis, err);
}

static bool build(struct large_collection *aside, const struct write *write, struct error *err) {
    large_collection_choose_name(aside, write->name);
    long long members = 0;
    for (struct slice rest = write->item->value; rest.length > 0 && members >= 0;)
        if (!add_step(aside, write, &rest, &members, err))
            return false;
    return members < 0 || swap(aside, write, members, err);
}

void large_collection_free(struct large_collection *aside) {
    buffer_free(&aside->name);
}

/* Stores a stream from the commands that build it (store/copied.h). Like a large collection, it is
 * built under a temporary name in small steps, and then renamed. */

/* Runs commands on the temporary key, KEYS[2], and gives it 120 seconds to live. ARGV: 1 for the
 * first step, and the commands. The first step makes an empty stream; a later one returns 0 if that
 * has been evicted. The errors that are passed over say that this step has run before. */
#define STREAM_STEP_SCRIPT                                                                         \
    "local k,a,i=KEYS[2],ARGV,2 if a[1]=='1' then redis.call('UNLINK',k) "                         \
    "redis.call('XGROUP','CREATE',k,'g','0','MKSTREAM') redis.call('XGROUP','DESTROY',k,'g') end " \
    "if redis.call('EXPIRE',k,120)==0 then return 0 end "                                          \
    "while i<=#a do local last,r=i+a[i] "                                                          \
    "if a[i+1]=='XGROUP' then r=redis.pcall('XGROUP','CREATE',k,a[i+2],a[i+3]) "                   \
    "else r=redis.pcall(a[i+1],k,unpack(a,i+2,last)) end "                                         \
    "if type(r)=='table' and r.err and not r.err:find('BUSYGROUP') "                               \
    "and not r.err:find('equal or smaller') then redis.call('UNLINK',k) return r end "             \
    "i=last+1 end return 1"

/* Renames the temporary key to the real one. ARGV: those of store_add_terms. It answers like a
 * direct write, or with an empty array if the temporary key has gone. */
#define STREAM_SWAP_SCRIPT                                                                         \
    "local function swap() " STORE_KEEP_SCRIPT "local b=KEYS[2] "                                  \
    "if redis.call('EXPIRE',b,120)==0 then return {} end redis.call('RENAME',b,b) expire() "       \
    "redis.call('PERSIST',b) redis.call('UNLINK',k) redis.call('RENAME',b,k) expire() "            \
    "return n end local r=swap() redis.call('UNLINK',KEYS[2]) return r"

/* Takes whole commands from `rest`, and counts their words. */
static struct slice take_step(struct slice *rest, size_t *words) {
    struct slice step = {rest->data, 0};
    for (*words = 0; rest->length > 0 && *words < STEP_WORDS && step.length < STEP_BYTES;) {
        const size_t count = strtoul(resp_take(rest).data, NULL, 10);
        for (size_t i = 0; i < count; i++)
            resp_take(rest);
        *words += 1 + count;
        step.length = (size_t)(rest->data - step.data);
    }
    return step;
}

static bool build_stream(struct large_collection *aside, const struct write *write,
                         struct error *err) {
    const struct request request = {.key = write->name};
    large_collection_choose_name(aside, write->name);
    for (struct slice rest = write->item->value; rest.length > 0;) {
        size_t words;
        const struct slice step = take_step(&rest, &words);
        struct buffer *out = large_collection_begin_script(aside, LITERAL(STREAM_STEP_SCRIPT),
                                                           write->name, 1 + words);
        resp_add_number(out, step.data == write->item->value.data);
        buffer_add(out, step);
        reply *answer = redis_call(aside->redis, request, err);
        if (answer == NULL)
            return false;
        reply_free(answer);
    }
    store_add_terms(
        large_collection_begin_script(aside, LITERAL(STREAM_SWAP_SCRIPT), write->name, STORE_TERMS),
        write);
    reply *answer = redis_call(aside->redis, request, err);
    const bool ok = answer != NULL;
    aside->is_answered = reply_is_number(answer);
    if (aside->is_answered)
        aside->outcome.handler(aside->outcome.context, aside->outcome.tag, write->name, answer);
    reply_free(answer);
    return ok;
}

/* Waits until it is done. The handler of `outcome` gets a reply for store_take_reply. */
static bool large_collection_store(struct large_collection *aside, struct redis *redis,
                                   const struct write *write, const struct request *outcome,
                                   struct error *err) {
    aside->redis = redis;
    aside->outcome = *outcome;
    aside->is_answered = false;
    const bool is_stream = form_of(write) == COPIED_STREAM;
    /* A key that will probably be kept is not worth a build, so the swap is tried without one. */
    if (!is_stream && write->tier->write.existing == EXISTING_KEEP &&
        write->item->state != KEY_UNKNOWN) {
        large_collection_choose_name(aside, write->name);
        if (!swap(aside, write, 1, err))
            return false;
    }
    /* A swap that is repeated finds nothing to swap in, so it too leads to another build. */
    for (int builds = 0; builds < MOST_BUILDS && !aside->is_answered; builds++)
        if (!(is_stream ? build_stream : build)(aside, write, err))
            return false;
    if (aside->is_answered)
        return true;
    error_set(err, ERROR_BLOCKED,
              "the new value of key %s was evicted or deleted %d times while it was being built",
              show_quoted(write->name).text, MOST_BUILDS);
    return failure_hint(err, "Redis needs room for the old and the new collection together; raise "
                             "maxmemory, or make the collection smaller");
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

static bool begin_copy(const struct store_call *call, size_t copy, struct request *request,
                       struct error *err) {
    *request = call->request;
    request->key = key_copy_name(call->key, call->tier->copies, copy, call->scratch);
    return call->before_copy == NULL || call->before_copy(request->context, request->key, err);
}

enum operation { READ, TTL, DELETE, DELETE_THROUGH_PROXY, DISCARD };

static bool send_to_copies(const struct store_call *call, enum operation operation,
                           struct error *err) {
    const enum stored_type type = call->tier->value.type;
    for (size_t copy = 0; copy < tier_copies(call->tier); copy++) {
        struct request request;
        if (!begin_copy(call, copy, &request, err))
            return false;
        struct buffer *out = redis_command(call->redis);
        if (operation == READ)
            store_add_read(out, type, request.key);
        else if (operation == TTL)
            RESP(out, LITERAL("PTTL"), request.key);
        else if (operation == DISCARD)
            RESP(out, LITERAL("EVAL"), LITERAL(DISCARD_SCRIPT), LITERAL("1"), request.key,
                 slice_of(type == STORED_STRING ? "DEL" : "UNLINK"));
        else
            store_add_removal(out, type, request.key, operation == DELETE_THROUGH_PROXY);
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

bool store_delete(const struct store_call *call, bool through_proxy, struct error *err) {
    return send_to_copies(call, through_proxy ? DELETE_THROUGH_PROXY : DELETE, err);
}

bool store_discard(const struct store_call *call, bool through_proxy, struct error *err) {
    return tier_spares_endless_keys(call->tier) ? send_to_copies(call, DISCARD, err)
                                                : store_delete(call, through_proxy, err);
}

bool store_take_discard(struct redis *redis, const struct tier *tier, const reply *answer) {
    if (tier_spares_endless_keys(tier))
        redis_note_read(redis, reply_number(answer) != 0);
    return reply_number(answer) >= 0;
}

bool store_put(const struct store_call *call, struct write *write, write_preparer *prepare,
               struct large_collection *large, struct error *err) {
    bool ok = true;
    for (size_t copy = 0; ok && copy < tier_copies(call->tier); copy++) {
        struct request request;
        ok = begin_copy(call, copy, &request, err);
        write->name = request.key;
        if (!ok || !prepare(write, &request, err))
            return false;
        if (form_of(write) == COPIED_STREAM || large_collection_is_needed(write->item)) {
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
