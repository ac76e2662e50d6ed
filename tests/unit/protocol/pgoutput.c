#include "protocol/pgoutput.h"

#include "unit.h"

/* As PostgreSQL 15 sent them for t(id int PRIMARY KEY, note text), and for f(id int, m mood) with
 * REPLICA IDENTITY FULL. */
#define BEGIN LITERAL("B\0\0\0\0\001T\017p\0\003\006\205\053\262\271\313\0\0\002\326")
#define COMMIT LITERAL("C\0\0\0\0\0\001T\017p\0\0\0\0\001T\021\030\0\003\006\205\053\262\271\313")
#define RELATION                                                                                   \
    LITERAL("R\0\0\100\0public\0t\0d\0\002\001id\0\0\0\0\027\377\377\377\377"                      \
            "\0note\0\0\0\0\031\377\377\377\377")
#define INSERT LITERAL("I\0\0\100\0N\0\002t\0\0\0\0011n")
#define UPDATE LITERAL("U\0\0\100\0N\0\002t\0\0\0\0011t\0\0\0\002\303\251")
#define UPDATE_KEY LITERAL("U\0\0\100\0K\0\002t\0\0\0\0019nN\0\002t\0\0\0\00210u")
#define UPDATE_FULL                                                                                \
    LITERAL("U\0\0\100\013O\0\002t\0\0\0\0011t\0\0\0\002okN\0\002t\0\0\0\0012t\0\0\0\002ok")
#define DELETE LITERAL("D\0\0\100\0K\0\002t\0\0\0\0011n")
#define TRUNCATE LITERAL("T\0\0\0\002\0\0\0\100\0\0\0\100\013")
#define TYPE LITERAL("Y\0\0\100\010public\0mood\0")

static struct pgoutput_message parsed(struct slice bytes, enum pgoutput_kind kind) {
    struct pgoutput_message message;
    assert_true(pgoutput_parse(bytes, &message));
    assert_int_equal(message.kind, kind);
    return message;
}

static struct shown cells(struct pgoutput_list row) {
    struct shown all = {0};
    for (struct pgoutput_cell cell; pgoutput_next_cell(&row, &cell);) {
        const struct slice text = cell.is_unchanged        ? LITERAL("unchanged")
                                  : cell.text.data == NULL ? LITERAL("NULL")
                                                           : cell.text;
        all = show("%s[%.*s]", all.text, (int)text.length, text.data);
    }
    return all;
}

TEST(a_transaction_has_its_id_its_end_and_its_time) {
    const struct pgoutput_message begin = parsed(BEGIN, PGOUTPUT_BEGIN),
                                  commit = parsed(COMMIT, PGOUTPUT_COMMIT);
    assert_int_equal(begin.xid, 726);
    assert_int_equal(commit.end, 0x1541118);
    assert_near(floor(begin.committed_at), 1798278763);
    assert_near(commit.committed_at, begin.committed_at);
}

TEST(a_relation_names_its_columns_and_its_identity) {
    struct pgoutput_message message = parsed(RELATION, PGOUTPUT_RELATION);
    assert_int_equal(message.relation, 16384);
    assert_shown(show("%s.%s", message.schema, message.table), "public.t");
    struct shown all = {0};
    for (struct pgoutput_column column; pgoutput_next_column(&message.columns, &column);)
        all = show("%s[%s %u %d]", all.text, column.name, column.type, column.is_identity);
    assert_shown(all, "[id 23 1][note 25 0]");
}

TEST(a_change_has_the_rows_that_its_identity_allows) {
    const struct {
        struct slice bytes;
        const char *old_row, *new_row;
        enum pgoutput_kind kind;
        bool is_whole;
    } changes[] = {
        {INSERT, "", "[1][NULL]", PGOUTPUT_INSERT, false},
        {UPDATE, "", "[1][é]", PGOUTPUT_UPDATE, false},
        {UPDATE_KEY, "[9][NULL]", "[10][unchanged]", PGOUTPUT_UPDATE, false},
        {UPDATE_FULL, "[1][ok]", "[2][ok]", PGOUTPUT_UPDATE, true},
        {DELETE, "[1][NULL]", "", PGOUTPUT_DELETE, false},
        {LITERAL("I\0\0\100\0N\0\001t\0\0\0\0"), "", "[]", PGOUTPUT_INSERT, false},
    };
    for (size_t i = 0; i < LENGTH(changes); i++) {
        const struct pgoutput_message message = parsed(changes[i].bytes, changes[i].kind);
        assert_int_equal(message.relation, changes[i].is_whole ? 16395 : 16384);
        assert_shown(cells(message.old_row), changes[i].old_row);
        assert_shown(cells(message.new_row), changes[i].new_row);
        assert_int_equal(message.old_row_is_whole, changes[i].is_whole);
    }
}

TEST(a_truncate_lists_its_tables_and_a_type_is_passed_over) {
    struct pgoutput_list tables = parsed(TRUNCATE, PGOUTPUT_TRUNCATE).truncated;
    struct shown all = {0};
    for (uint32_t table; pgoutput_next_relation(&tables, &table);)
        all = show("%s[%u]", all.text, table);
    assert_shown(all, "[16384][16395]");
    parsed(TYPE, PGOUTPUT_OTHER);
}

TEST(a_message_that_is_cut_short_or_runs_on_is_malformed) {
    const struct slice all[] = {BEGIN,      COMMIT,      RELATION, INSERT,  UPDATE,
                                UPDATE_KEY, UPDATE_FULL, DELETE,   TRUNCATE};
    struct pgoutput_message message;
    for (size_t i = 0; i < LENGTH(all); i++)
        for (size_t length = 0; length <= all[i].length + 1; length++)
            assert_int_equal(pgoutput_parse((struct slice){all[i].data, length}, &message),
                             length == all[i].length);
    assert_false(pgoutput_parse(LITERAL("I\0\0\100\0N\0\001t\377\377\377\377x"), &message));
    assert_false(pgoutput_parse(LITERAL("I\0\0\100\0N\0\001b\0\0\0\001x"), &message));
    assert_false(pgoutput_parse(LITERAL("D\0\0\100\0N\0\001n"), &message));
    assert_false(pgoutput_parse(LITERAL("T\100\0\0\0\0"), &message));
}

TEST(keepalives_are_read_and_answered) {
    struct pgoutput_frame frame;
    assert_true(pgoutput_parse_frame(LITERAL("k\0\0\0\002\0\0\0\003TIMETIME\001"), &frame));
    assert_true(frame.is_keepalive && frame.wants_reply);
    assert_int_equal(frame.position, 0x200000003);
    assert_false(pgoutput_parse_frame(LITERAL("k\0\0\0\002\0\0\0\003TIMETIME"), &frame));

    char status[PGOUTPUT_STATUS_SIZE];
    pgoutput_status(0x200000003, 5, 946684801, true, status);
    assert_bytes(((struct slice){status, sizeof status}),
                 LITERAL("r\0\0\0\002\0\0\0\003\0\0\0\0\0\0\0\005\0\0\0\0\0\0\0\005"
                         "\0\0\0\0\0\017\102\100\001"));
}

RUN_TESTS(CASE(a_transaction_has_its_id_its_end_and_its_time),
          CASE(a_relation_names_its_columns_and_its_identity),
          CASE(a_change_has_the_rows_that_its_identity_allows),
          CASE(a_truncate_lists_its_tables_and_a_type_is_passed_over),
          CASE(a_message_that_is_cut_short_or_runs_on_is_malformed),
          CASE(keepalives_are_read_and_answered))
