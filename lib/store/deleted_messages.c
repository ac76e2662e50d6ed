/* Keeps a stream's pending entries whose messages were deleted. XCLAIM takes only a message that
 * exists, so an empty one is added in its place, and deleted at the end. */
#include "store/key_read.h"

#include "base/memory.h"
#include "base/text.h"
#include "protocol/resp.h"

#include <inttypes.h>

enum { CLAIMED_ID_AT = 4, ADD_WORDS = 5, DELETE_WORDS = 3 };

struct message_id {
    uint64_t time, sequence;
};

struct stream_command {
    struct slice bytes, name;
    struct message_id id; /* of an XADD, XSETID or XCLAIM */
};

static struct stream_command take_command(struct slice *rest) {
    struct stream_command command = {.bytes = *rest};
    const size_t words = strtoul(resp_take(rest).data, NULL, 10);
    command.name = resp_take(rest);
    const size_t id_at = slice_equal(command.name, LITERAL("XCLAIM")) ? CLAIMED_ID_AT : 1;
    for (size_t i = 1; i < words; i++) {
        struct slice word = resp_take(rest);
        if (i == id_at && decimal_read(slice_split(&word, '-'), UINT64_MAX, &command.id.time))
            decimal_read(word, UINT64_MAX, &command.id.sequence);
    }
    command.bytes.length -= rest->length;
    return command;
}

static int compare_ids(const void *left, const void *right) {
    const struct message_id *a = left, *b = right;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                              : (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static void add_stand_in(struct message_id id, struct buffer *additions, struct buffer *deletions) {
    const struct shown text = show("%" PRIu64 "-%" PRIu64, id.time, id.sequence);
    resp_add_number(additions, ADD_WORDS - 1);
    resp_add(additions, LITERAL("XADD"));
    resp_add(additions, slice_of(text.text));
    resp_add(additions, LITERAL(""));
    resp_add(additions, LITERAL(""));
    resp_add_number(deletions, DELETE_WORDS - 1);
    resp_add(deletions, LITERAL("XDEL"));
    resp_add(deletions, slice_of(text.text));
}

size_t deleted_messages_add(struct buffer *commands) {
    struct message_id *pending = NULL;
    size_t count = 0, capacity = 0, next = 0, stand_ins = 0;
    for (struct slice rest = buffer_slice(commands); rest.length > 0;) {
        const struct stream_command command = take_command(&rest);
        if (slice_equal(command.name, LITERAL("XCLAIM")))
            APPEND(pending, count, capacity, command.id);
    }
    if (count == 0)
        return 0;
    qsort(pending, count, sizeof *pending, compare_ids);
    SCOPED(buffer) merged = {0}, deletions = {0};
    struct slice rest = buffer_slice(commands);
    /* The messages come in the order of their IDs, and then the last ID. */
    for (bool is_message = true; is_message;) {
        const struct stream_command command = take_command(&rest);
        is_message = slice_equal(command.name, LITERAL("XADD"));
        for (; next < count && compare_ids(&pending[next], &command.id) <= 0; next++) {
            if ((is_message && compare_ids(&pending[next], &command.id) == 0) ||
                (next > 0 && compare_ids(&pending[next], &pending[next - 1]) == 0))
                continue;
            add_stand_in(pending[next], &merged, &deletions);
            stand_ins++;
        }
        buffer_add(&merged, command.bytes);
    }
    buffer_add(&merged, rest);
    buffer_add(&merged, buffer_slice(&deletions));
    buffer_set(commands, buffer_slice(&merged));
    free(pending);
    return stand_ins * (ADD_WORDS + DELETE_WORDS);
}
