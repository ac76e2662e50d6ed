/* Reads a stream as the commands that build it: its entries, its last ID, its groups, and then
 * their pending entries. */
#include "protocol/resp.h"
#include "store/key_read.h"

enum { STREAM_PAGE = 100, CLAIM_WORDS = 9 };

static void begin_command(struct key_read *read, size_t words, const char *name) {
    key_read_add_word(read, decimal(words, (char[DIGITS_MAX]){0}));
    key_read_add_word(read, slice_of(name));
}

/* Where the page after this one starts. Each element begins with its ID. */
static struct shown after_last(const reply *page) {
    return show("(%s", reply_text(reply_at(reply_at(page, reply_count(page) - 1), 0)).data);
}

static void ask_pending(struct key_read *read, const char *from);

static void take_pending(struct key_read *read, const reply *answer) {
    struct slice later = slice_from(buffer_slice(&read->groups), read->group_at);
    const struct slice group = resp_take(&later);
    for (size_t i = 0; i < reply_count(answer); i++) {
        const reply *entry = reply_at(answer, i);
        begin_command(read, CLAIM_WORDS, "XCLAIM");
        char room[DIGITS_MAX];
        const struct slice words[] = {group,
                                      reply_text(reply_at(entry, 1)),
                                      LITERAL("0"),
                                      reply_text(reply_at(entry, 0)),
                                      LITERAL("RETRYCOUNT"),
                                      decimal((uint64_t)reply_number(reply_at(entry, 3)), room),
                                      LITERAL("FORCE"),
                                      LITERAL("JUSTID")};
        for (size_t word = 0; word < LENGTH(words); word++)
            key_read_add_word(read, words[word]);
    }
    if (!key_read_fits(read))
        return;
    if (reply_count(answer) == STREAM_PAGE) {
        ask_pending(read, after_last(answer).text);
        return;
    }
    read->group_at = read->groups.length - later.length;
    ask_pending(read, "-");
}

static void ask_pending(struct key_read *read, const char *from) {
    struct slice groups = slice_from(buffer_slice(&read->groups), read->group_at);
    if (groups.length == 0) {
        key_read_end(read);
        return;
    }
    RESP(key_read_command(read), LITERAL("XPENDING"), buffer_slice(&read->key), resp_take(&groups),
         slice_of(from), LITERAL("+"), decimal(STREAM_PAGE, (char[DIGITS_MAX]){0}));
    key_read_send(read, take_pending);
}

static void take_groups(struct key_read *read, const reply *answer) {
    for (size_t i = 0; i < reply_count(answer); i++) {
        const struct slice name = reply_text(reply_field(reply_at(answer, i), "name"));
        begin_command(read, 3, "XGROUP");
        key_read_add_word(read, name);
        key_read_add_word(read, reply_text(reply_field(reply_at(answer, i), "last-delivered-id")));
        resp_add(&read->groups, name);
    }
    read->settled_bytes = read->value.length;
    ask_pending(read, "-");
}

static void take_last_id(struct key_read *read, const reply *answer) {
    begin_command(read, 2, "XSETID");
    key_read_add_word(read, reply_text(reply_field(answer, "last-generated-id")));
    RESP(key_read_command(read), LITERAL("XINFO"), LITERAL("GROUPS"), buffer_slice(&read->key));
    key_read_send(read, take_groups);
}

static void ask_entries(struct key_read *read, const char *from);

static void take_entries(struct key_read *read, const reply *answer) {
    for (size_t i = 0; i < reply_count(answer); i++) {
        const reply *entry = reply_at(answer, i), *fields = reply_at(entry, 1);
        begin_command(read, 2 + reply_count(fields), "XADD");
        key_read_add_word(read, reply_text(reply_at(entry, 0)));
        for (size_t word = 0; word < reply_count(fields); word++)
            key_read_add_word(read, reply_text(reply_at(fields, word)));
    }
    if (!key_read_fits(read))
        return;
    if (reply_count(answer) == STREAM_PAGE) {
        ask_entries(read, after_last(answer).text);
        return;
    }
    RESP(key_read_command(read), LITERAL("XINFO"), LITERAL("STREAM"), buffer_slice(&read->key));
    key_read_send(read, take_last_id);
}

static void ask_entries(struct key_read *read, const char *from) {
    RESP(key_read_command(read), LITERAL("XRANGE"), buffer_slice(&read->key), slice_of(from),
         LITERAL("+"), LITERAL("COUNT"), decimal(STREAM_PAGE, (char[DIGITS_MAX]){0}));
    key_read_send(read, take_entries);
}

void stream_read_begin(struct key_read *read) {
    read->copied.form = COPIED_STREAM;
    read->copied.type = STORED_LIST;
    read->groups.length = read->group_at = 0;
    ask_entries(read, "-");
}
