/* Stores a large collection or a stream: builds it under a temporary name, and renames it. */
#include "base/random.h"
#include "key/shard.h"
#include "protocol/resp.h"
#include "store/store.h"
#include "write.lua.h"

#include <inttypes.h>

enum { STEP_WORDS = 1000, STEP_BYTES = 256 << 10, MOST_BUILDS = 3 };

static struct slice count_command(const struct write *write) {
    return slice_of(write_form(write) == COPIED_STREAM ? "EXISTS"
                                                       : stored_count_command(write_type(write)));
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

static bool is_deletion(struct slice command) {
    resp_take(&command);
    return slice_equal(resp_take(&command), LITERAL("XDEL"));
}

/* Sends the first words of `rest`, in whole pairs or commands, and moves past them. `*members`
 * becomes -1 if the temporary key was evicted. */
static bool add_step(struct large_collection *aside, const struct write *write, struct slice *rest,
                     long long *members, struct error *err) {
    const bool is_stream = write_form(write) == COPIED_STREAM;
    struct slice step = {rest->data, 0};
    size_t words = 0;
    while (rest->length > 0 && words < STEP_WORDS && step.length < STEP_BYTES) {
        /* In a step that is sent twice, an XCLAIM after the XDEL would drop its pending entry. */
        if (is_stream && words > 0 && is_deletion(*rest) && !is_deletion(step))
            break;
        const struct slice first = resp_take(rest);
        const size_t more = is_stream ? strtoul(first.data, NULL, 10) : rest->length > 0;
        for (size_t i = 0; i < more; i++)
            resp_take(rest);
        words += 1 + more;
        step.length = (size_t)(rest->data - step.data);
    }
    struct buffer *out = large_collection_begin_script(
        aside, is_stream ? LITERAL(STREAM_STEP_SCRIPT) : LITERAL(STEP_SCRIPT), write->name,
        3 + words);
    resp_add(out, count_command(write));
    resp_add_number(out, (uint64_t)*members);
    resp_add(out, slice_of(stored_add_command(write_type(write))));
    buffer_add(out, step);
    SCOPED_REPLY *answer = redis_call(aside->redis, (struct request){.key = write->name}, err);
    if (answer != NULL && !is_stream)
        redis_note_read(aside->redis, *members > 0 && reply_number(answer) > 0);
    *members = reply_number(answer);
    return answer != NULL;
}

static void on_swap(const struct request *request, const reply *answer) {
    struct large_collection *aside = request->context;
    aside->is_answered = reply_is_number(answer);
    if (!aside->is_answered) {
        store_take_reply(aside->redis, reply_at(answer, 0));
        redis_note_read(aside->redis, false);
        return;
    }
    if (reply_number(answer) >= 0)
        redis_note_read(aside->redis, true);
    aside->outcome.handler(&aside->outcome, answer);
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

bool large_collection_store(struct large_collection *aside, struct redis *redis,
                            const struct write *write, const struct request *outcome,
                            struct error *err) {
    aside->redis = redis;
    aside->outcome = *outcome;
    aside->is_answered = false;
    /* A key that will probably be kept is not worth a build, so the swap is tried without one. */
    if (write->tier->write.existing == EXISTING_KEEP && write->item->state != KEY_UNKNOWN) {
        large_collection_choose_name(aside, write->name);
        if (!swap(aside, write, 1, err))
            return false;
    }
    /* A swap that is repeated finds nothing to swap in, so it too leads to another build. */
    for (int builds = 0; builds < MOST_BUILDS && !aside->is_answered; builds++)
        if (!build(aside, write, err))
            return false;
    if (aside->is_answered)
        return true;
    error_set(err, ERROR_BLOCKED,
              "the new value of key %s was evicted or deleted %d times while it was being built",
              show_quoted(write->name).text, MOST_BUILDS);
    return failure_hint(err, "Redis needs room for the old and the new collection together; raise "
                             "maxmemory, or make the collection smaller");
}
