/* The long strings of bytes were written by Python 3.11, Django 3.2 and Flask-Caching 2.0. */
#include "value/formats/pickle.h"

#include "frameworks.h"
#include "unit.h"
#include "value/codec.h"

static const char row_shown[] =
    "{\"n\": [-1180591620717411303424, 300, -1, 0.5, null, true], \"d\": [decimal"
    "(4.50), decimal(-0.000000150)], \"b\": bytes(00ff), \"u\": uuid(ffffffffffff"
    "fffffffffffffffffffe), \"t\": [date(2026-07-01), time(09:30:01.250000), ti"
    "mestamp(2026-07-01T12:00:00), instant(2026-07-01T12:00:00Z), interval(0 "
    "months -1 days 86399000000 us)], \"s\": [[\"x\"], [\"x\"]]}";

#define ROW_IN_PROTOCOL_2                                                                          \
    LITERAL("\200\2}q\0(X\1\0\0\0nq\1]q\2(\212\11\0\0\0\0\0\0\0\0\300M,\1J\377\377\377"            \
            "\377G\77\340\0\0\0\0\0\0N\210eX\1\0\0\0dq\3]q\4(cdecimal\nDecimal\nq\5X\4\0"          \
            "\0\0004.50q\6\205q\7Rq\10h\5X\10\0\0\0-1.50E-7q\11\205q\nRq\13eX\1\0\0\0bq"           \
            "\14c_codecs\nencode\nq\15X\3\0\0\0\0\303\277q\16X\6\0\0\0latin1q\17\206q\20R"         \
            "q\21X\1\0\0\0uq\22cuuid\nUUID\nq\23)\201q\24}q\25X\3\0\0\0intq\26\212\21\376"         \
            "\377\377\377\377\377\377\377\377\377\377\377\377\377\377\377\0sbX\1\0\0\0tq"          \
            "\27]q\30(cdatetime\ndate\nq\31h\15X\5\0\0\0\7\303\252\7\1q\32h\17\206q\33Rq"          \
            "\34\205q\35Rq\36cdatetime\ntime\nq\37h\15X\10\0\0\0\11\36\1\3\303\220\302"            \
            "\220q h\17\206q!Rq\42\205q#Rq$cdatetime\ndatetime\nq%h\15X\13\0\0\0\7\303"            \
            "\252\7\1\14\0\0\0\0\0q&h\17\206q'Rq(\205q)Rq*h%h\15X\13\0\0\0\7\303\252\7\1"          \
            "\14\0\0\0\0\0q+h\17\206q,Rq-cdatetime\ntimezone\nq.cdatetime\ntimedelta\nq/K"         \
            "\0K\0K\0\207q0Rq1\205q2Rq3\206q4Rq5h/J\377\377\377\377J\177Q\1\0K\0\207q6Rq7"         \
            "eX\1\0\0\0sq8]q9(]q:X\1\0\0\0xq;ah:eu.")
#define ROW_FROM_FLASK                                                                             \
    LITERAL("!\200\5\225d\1\0\0\0\0\0\0}\224(\214\1n\224]\224(\212\11\0\0\0\0\0\0\0\0\300"         \
            "M,\1J\377\377\377\377G\77\340\0\0\0\0\0\0N\210e\214\1d\224]\224(\214\7decima"         \
            "l\224\214\7Decimal\224\223\224\214\0044.50\224\205\224R\224h\7\214\10-1.50E-"         \
            "7\224\205\224R\224e\214\1b\224C\2\0\377\224\214\1u\224\214\4uuid\224\214\4UU"         \
            "ID\224\223\224)\201\224}\224\214\3int\224\212\21\376\377\377\377\377\377\377"         \
            "\377\377\377\377\377\377\377\377\377\0sb\214\1t\224]\224(\214\10datetime\224"         \
            "\214\4date\224\223\224C\4\7\352\7\1\224\205\224R\224h\31\214\4time\224\223"           \
            "\224C\6\11\36\1\3\320\220\224\205\224R\224h\31\214\10datetime\224\223\224C\n"         \
            "\7\352\7\1\14\0\0\0\0\0\224\205\224R\224h%C\n\7\352\7\1\14\0\0\0\0\0\224h\31"         \
            "\214\10timezone\224\223\224h\31\214\11timedelta\224\223\224K\0K\0K\0\207\224"         \
            "R\224\205\224R\224\206\224R\224h-J\377\377\377\377J\177Q\1\0K\0\207\224R\224"         \
            "e\214\1s\224]\224(]\224\214\1x\224ah8eu.")

static bool read_as(unsigned framework, struct slice stored, struct arena *arena,
                    struct datum *out) {
    const struct value_rule rule = {.format = FORMAT_PICKLE, .cache.framework = framework};
    return value_read(&rule, stored, arena, out);
}

static void assert_reads(unsigned framework, struct slice stored, const char *expected) {
    struct arena arena = {0};
    struct buffer shown = {0};
    struct datum datum;
    assert_true(read_as(framework, stored, &arena, &datum));
    datum_show(&shown, &datum);
    assert_string_equal(buffer_text(&shown), expected);
    buffer_free(&shown);
    arena_free(&arena);
}

static void assert_unread(unsigned framework, struct slice stored) {
    struct arena arena = {0};
    assert_false(read_as(framework, stored, &arena, &(struct datum){0}));
    arena_free(&arena);
}

TEST(a_row_reads_the_same_whoever_wrote_it) {
    assert_reads(FRAMEWORK_NONE, ROW_IN_PROTOCOL_2, row_shown);
    assert_reads(FRAMEWORK_FLASK, ROW_FROM_FLASK, row_shown);
    struct arena arena = {0};
    struct buffer ours = {0};
    struct datum row;
    assert_true(read_as(FRAMEWORK_FLASK, ROW_FROM_FLASK, &arena, &row));
    assert_true(value_write(&(struct value_rule){.format = FORMAT_PICKLE}, &row, &ours,
                            &(struct error){0}));
    assert_reads(FRAMEWORK_DJANGO, buffer_slice(&ours), row_shown);
    buffer_free(&ours);
    arena_free(&arena);
}

/* The zones are of datetime, pytz, psycopg2 and zoneinfo. Two times are in a repeated hour. */
TEST(every_kind_of_zone_gives_the_instant) {
    assert_reads(
        FRAMEWORK_NONE,
        LITERAL("\200\4\225\363\1\0\0\0\0\0\0]\224(\214\10datetime\224\214\10datetime\224\223"
                "\224C\n\7\352\7\1\14\0\0\0\0\0\224h\1\214\10timezone\224\223\224h\1\214\11ti"
                "medelta\224\223\224J\377\377\377\377JP'\1\0K\0\207\224R\224\205\224R\224\206"
                "\224R\224h\3C\n\7\352\7\1\14\0\0\0\0\0\224\214\4pytz\224\214\4_UTC\224\223"
                "\224)R\224\206\224R\224h\3C\n\7\352\7\1\14\0\0\0\0\0\224h\20\214\13FixedOffs"
                "et\224\223\224MJ\1\205\224R\224\206\224R\224h\3C\n\7\352\7\1\14\0\0\0\0\0"
                "\224\214\13psycopg2.tz\224\214\23FixedOffsetTimezone\224\223\224h\10K\0M\20"
                "\16K\0\207\224R\224N\206\224R\224}\224\214\7_offset\224h\42sb\206\224R\224h"
                "\3C\n\7\352\7\1\14\0\0\0\0\0\224\214\10builtins\224\214\7getattr\224\223\224"
                "\214\10zoneinfo\224\214\10ZoneInfo\224\223\224\214\11_unpickle\224\206\224R"
                "\224\214\15Europe/Berlin\224K\1\206\224R\224\206\224R\224h\3C\n\7\352\7\1\14"
                "\0\0\0\0\0\224h\20\214\2_p\224\223\224(\214\15Europe/Berlin\224M \34M\20\16"
                "\214\4CEST\224t\224R\224\206\224R\224h\3C\n\7\352\n\31\2\36\0\0\0\0\224h5"
                "\206\224R\224h\3C\n\7\352\212\31\2\36\0\0\0\0\224h5\206\224R\224h\3C\n\7\352"
                "\n\31\14\0\0\0\0\0\224h5\206\224R\224e."),
        "[instant(2026-07-01T15:00:00Z), instant(2026-07-01T12:00:00Z), instant(2"
        "026-07-01T06:30:00Z), instant(2026-07-01T11:00:00Z), instant(2026-07-01T"
        "10:00:00Z), instant(2026-07-01T10:00:00Z), instant(2026-10-25T00:30:00Z)"
        ", instant(2026-10-25T01:30:00Z), instant(2026-10-25T11:00:00Z)]");
}

TEST(containers_and_objects_keep_their_class) {
    assert_reads(
        FRAMEWORK_NONE,
        LITERAL("\200\4\225|\0\0\0\0\0\0\0]\224(K\1K\2\206\224\217\224(K\3\220(K\4\221\224"
                "\214\13collections\224\214\13OrderedDict\224\223\224)R\224\214\1a\224K\1s"
                "\214\10__main__\224\214\5Point\224\223\224)\201\224N}\224\214\1x\224K\5s\206"
                "\224bh\11\214\4Node\224\223\224)\201\224}\224\214\2me\224h\22sbe."),
        "[tuple[1, 2], set[3], frozenset[4], collections.OrderedDict{\"a\": 1}, __m"
        "ain__.Point{\"x\": 5}, __main__.Node{\"me\": __main__.Node{}}]");
}

TEST(a_compressed_django_model_is_a_class_with_fields) {
    assert_reads(
        FRAMEWORK_DJANGO,
        LITERAL("x\234%\216=\n\302@\24\204C\10\11\210h\345\35\264\331\42\342)D\20=\300\262\77"
                "O\263\232\354\206lb'h\241\325\353\362\274\203\236\303\213\31\223\351\276\31"
                "\206\231[\364z\7\203p\246O\302\36\35\323\222\25NC\356\231\24\36\10'=\361\306"
                "\226F\235s\240\2260\362\231+\11\223m\345t\243jz\322\203vt\2459\306\334\327"
                "\242\6\312\2\34m\376\275}\217--\356]\216\343\203\201\134{\256\204\312\2403"
                "\274\304\320hZ'\30YQtc\341\367C8\345\303\25~\201\312\33g\11\343%KY\272\242F"
                "\262\37\250\17D\372"),
        "shop.Product{\"_state\": django.db.models.base.ModelState{\"fields_cache\": "
        "{}}, \"id\": 7, \"name\": \"é\", \"_django_version\": \"3.2.25\"}");
}

TEST(a_call_is_only_described) {
    assert_reads(FRAMEWORK_NONE, LITERAL("\200\3cbuiltins\nprint\nK\1\205R."),
                 "builtins.print{\"args\": tuple[1]}");
}

TEST(integers_are_digits_in_both_frameworks) {
    assert_reads(FRAMEWORK_DJANGO, LITERAL("-12"), "-12");
    assert_reads(FRAMEWORK_FLASK, LITERAL("-12"), "-12");
    assert_unread(FRAMEWORK_NONE, LITERAL("-12"));
}

TEST(other_formats_and_broken_pickles_are_refused) {
    const struct slice others[] = {
        LITERAL("{}"),          LITERAL("N."),        LITERAL("-"),         LITERAL("\200"),
        LITERAL("\200\6N."),    LITERAL("\200\3NN."), LITERAL("\200\3N.."), LITERAL("\200\3h\0."),
        LITERAL("\200\3}(Nu."), ROW_FROM_FLASK};
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_unread(FRAMEWORK_DJANGO, others[i]);
    assert_unread(FRAMEWORK_FLASK, ROW_IN_PROTOCOL_2);
    for (struct slice cut = ROW_FROM_FLASK; cut.length-- > 0;)
        assert_unread(FRAMEWORK_FLASK, cut);
}

TEST(a_tree_that_doubles_through_the_memo_is_refused) {
    struct buffer bytes = {0};
    buffer_add(&bytes, LITERAL("\200\4N"));
    for (char level = 0; level < 60; level++)
        buffer_add(&bytes, (struct slice){(const char[]){'\224', 'h', level, '\206'}, 4});
    buffer_add_char(&bytes, '.');
    assert_unread(FRAMEWORK_NONE, buffer_slice(&bytes));
    buffer_free(&bytes);
}

RUN_TESTS(CASE(a_row_reads_the_same_whoever_wrote_it), CASE(every_kind_of_zone_gives_the_instant),
          CASE(containers_and_objects_keep_their_class),
          CASE(a_compressed_django_model_is_a_class_with_fields), CASE(a_call_is_only_described),
          CASE(integers_are_digits_in_both_frameworks),
          CASE(other_formats_and_broken_pickles_are_refused),
          CASE(a_tree_that_doubles_through_the_memo_is_refused))
