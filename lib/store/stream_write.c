#include "store/stream_write.h"

#include "protocol/resp.h"
#include "store/large_collection.h"

/* Runs commands on the temporary key, KEYS[2], and gives it 120 seconds to live. ARGV: 1 for the
 * first step, and the commands. The first step makes an empty stream; a later one returns 0 if that
 * has been evicted. The errors that are passed over say that this step has run before. */
#define STEP_SCRIPT                                                                                \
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
#define SWAP_SCRIPT                                                                                \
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

/* Gives the swap's reply, or one that is no number if the build has to begin again. */
static reply *build(struct large_collection *aside, const struct write *write, struct error *err) {
    const struct request request = {.key = write->name};
    large_collection_choose_name(aside, write->name);
    for (struct slice rest = write->item->value; rest.length > 0;) {
        size_t words;
        const struct slice step = take_step(&rest, &words);
        struct buffer *out =
            large_collection_begin_script(aside, LITERAL(STEP_SCRIPT), write->name, 1 + words);
        resp_add_number(out, step.data == write->item->value.data);
        buffer_add(out, step);
        reply *answer = redis_call(aside->redis, request, err);
        if (answer == NULL)
            return NULL;
        reply_free(answer);
    }
    store_add_terms(
        large_collection_begin_script(aside, LITERAL(SWAP_SCRIPT), write->name, STORE_TERMS),
        write);
    return redis_call(aside->redis, request, err);
}

bool stream_store(struct redis *redis, const struct write *write, const struct request *outcome,
                  struct error *err) {
    struct large_collection aside = {.redis = redis};
    bool ok = true, is_stored = false;
    for (int builds = 0; ok && !is_stored && builds < MOST_BUILDS; builds++) {
        reply *answer = build(&aside, write, err);
        ok = answer != NULL;
        is_stored = reply_is_number(answer);
        if (is_stored)
            outcome->handler(outcome->context, outcome->tag, write->name, answer);
        reply_free(answer);
    }
    large_collection_free(&aside);
    return is_stored || (ok && large_collection_lost(write->name, err));
}
