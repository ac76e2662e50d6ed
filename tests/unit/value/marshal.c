/* The bytes come from Ruby 3.1 and Rails 6.1. Those of Rails 7 are built by hand from its source.
 */
#include "value/formats/marshal.h"

#include "frameworks.h"
#include "unit.h"
#include "value/codec.h"

static bool decode(unsigned framework, struct slice bytes, struct buffer *shown) {
    const struct value_rule rule = {.format = FORMAT_MARSHAL, .cache.framework = framework};
    struct arena arena = {0};
    struct datum datum;
    const bool ok = value_read(&rule, bytes, &arena, &datum);
    if (ok && shown != NULL)
        datum_show(shown, &datum);
    arena_free(&arena);
    return ok;
}

static void assert_decodes(unsigned framework, struct slice bytes, const char *expected) {
    struct buffer shown = {0};
    assert_true(decode(framework, bytes, &shown));
    assert_string_equal(buffer_text(&shown), expected);
    buffer_free(&shown);
}

TEST(times_are_instants_whatever_their_class) {
    assert_decodes(
        FRAMEWORK_NONE,
        LITERAL(
            "\004\010[\012Iu:\011Time\015!\210\037\200U\3706\010\007:\013offseti\002 \034:\011zon"
            "e0Iu;\000\020 \000\000\300\000\000\000\000\007k\007\006;\007I\"\010UTC\006:\006EFU: "
            "ActiveSupport::TimeWithZone[\010Iu;\000\015!\210\037\300U\3706\010\006;\007@\007I\""
            "\013Berlin\006;\010TIu;\000\015\"\210\037\300U\3706\010\006;\007@\007@\013@\013"),
        "[instant(2026-03-01T01:02:03.456789Z), instant(0001-01-01T00:00:00Z), "
        "instant(2026-03-01T01:02:03.456789Z), instant(2026-03-01T01:02:03.456789Z), "
        "instant(2026-03-01T01:02:03.456789Z)]");
}

TEST(dates_and_durations_are_plain_values) {
    assert_decodes(
        FRAMEWORK_NONE,
        LITERAL(
            "\004\010[\012U:\011Date[\013i\000i\003\255\215%i\000i\000i\000f\0142299161U;\000["
            "\013i\000i\003A\237\"i\000i\000i\000@\010U:\015DateTime[\013i\000i\003\254\215%i\003"
            "\353C\001i\004\000e\315\035i\002 \034@\010o:\034ActiveSupport::Duration\007:\013@par"
            "ts{\011:\012yearsi\006:\011daysi\007:\012hoursi\010:\014secondsf\0100.5:\013@valuef"
            "\01731740552.5o;\007\007;\010{\006:\012weeksi\007;\015i\003\000u\022"),
        "[date(2026-03-01), date(1500-03-01), instant(2026-02-28T23:02:03.500000Z), interval(12 "
        "months 2 days 10800500000 us), interval(0 months 14 days 0 us)]");
}

TEST(numbers_have_one_spelling) {
    assert_decodes(
        FRAMEWORK_NONE,
        LITERAL(
            "\004\010[\017i\377\177i\003\000\000\001l-\012\000\000\000\000\000\000\000\000\001"
            "\000f\0111e30u:\017BigDecimal\01618:0.45e1u;\000\01718:-0.1e-2u;\000\01618:0.12e4u;"
            "\000\01318:0.0u;\000\01718:0.1e100u;\000\0129:NaN"),
        "[-129, 65536, -18446744073709551616, 1e+30, decimal(4.5), decimal(-0.001), decimal(1200), "
        "decimal(0), decimal(0.1e100), decimal(NaN)]");
    assert_decodes(FRAMEWORK_NONE, LITERAL("\004\010u:\017BigDecimal\01418:4.50"), "decimal(4.5)");
}

TEST(links_are_followed) {
    assert_decodes(
        FRAMEWORK_NONE,
        LITERAL(
            "\004\010[\014f\0102.5I\"\006x\006:\006ETI:\007\303\251\006;\000T@\007;\006\"\006\377"
            "I\"\0061\006;\000F"),
        "[2.5, \"x\", :é, \"x\", :é, bytes(ff), \"1\"]");
}

TEST(other_classes_are_a_name_with_fields) {
    assert_decodes(
        FRAMEWORK_NONE,
        LITERAL(
            "\004\010[\015C:-ActiveSupport::HashWithIndifferentAccess{\006I\"\006a\006:\006EFi"
            "\006S:\012Point\006:\006xi\006o:\011Node\007:\007@a@\011:\007@bf\0101.5}\000i\000IC:"
            "\036ActiveSupport::SafeBuffer\"\006b\007;\006T:\017@html_safeTI/\006r\000\006;\006Fc"
            "\013StringU:\015Rational[\007i\006i\007"),
        "[ActiveSupport::HashWithIndifferentAccess{\"a\": 1}, Point{:x: 1}, Node{\"a\": (cycle){}, "
        "\"b\": 1.5}, {}, ActiveSupport::SafeBuffer{\"value\": \"b\"}, Regexp{\"value\": \"r\"}, "
        "Class{\"value\": \"String\"}, Rational{\"value\": [1, 2]}]");
}

TEST(rails_6_1_entries_are_unwrapped) {
    assert_decodes(
        FRAMEWORK_RAILS,
        LITERAL(
            "\004\010o: ActiveSupport::Cache::Entry\011:\013@value{\006:\007idi\014:\015@versionI"
            "\"\007v1\006:\006ET:\020@created_atf\0271798275236.8179045:\020@expires_inf\0106e1"),
        "{:id: 7}");
    assert_decodes(
        FRAMEWORK_RAILS,
        LITERAL(
            "\004\010o: ActiveSupport::Cache::Entry\012:\013@value\" x\234c\341\210\346\317dC\207"
            "\236J\216\211I\344C6+6\327\020\000\263\201\034\303:\015@version0:\020@created_atf"
            "\0261798275236.817934:\020@expires_in0:\020@compressedT"),
        "[1, 1, 1, 1, 1, 1, 1, 1, 1, "
        "\"abababababababababababababababababababababababababababababab\"]");
}

TEST(rails_7_entries_are_unwrapped) {
    assert_decodes(FRAMEWORK_RAILS, LITERAL("\000\004\010[\006i\006"), "1");
    assert_decodes(FRAMEWORK_RAILS, LITERAL("\000\004\010[\000"), "null");
    assert_decodes(FRAMEWORK_RAILS, LITERAL("\001x\234c\341\210f\017Ic3\004\000\005d\001`"),
                   "true");
    assert_decodes(
        FRAMEWORK_RAILS,
        LITERAL("\000\021\001\000\000\000\000\000\000\360\277\002\000\000\000v1\004\010i\006"),
        "1");
    assert_decodes(
        FRAMEWORK_RAILS,
        LITERAL(
            "\000\021\201\000\000\000\000\000\000\360\277\377\377\377\377x\234c\341\210fs\003\000"
            "\001\234\000\264"),
        "[false]");
    assert_decodes(
        FRAMEWORK_RAILS,
        LITERAL(
            "\000\021\202\000\000\000\000\000\000\360\277\377\377\377\377x\234+I\255(\001\000\004"
            "g\001\306"),
        "\"text\"");
    assert_decodes(FRAMEWORK_RAILS,
                   LITERAL("\000\021\003\000\000\000\000\000\000\360\277\377\377\377\377\377"),
                   "bytes(ff)");
}

TEST(other_bytes_are_refused) {
    const struct slice refused[] = {
        LITERAL(""),
        LITERAL("{}"),
        LITERAL("\004\010"),
        LITERAL("\004\01000"),
        LITERAL("\004\010@\000"),
        LITERAL("\004\010;\000"),
        LITERAL("\004\010[\004\377\377\377\1770"),
        LITERAL("\004\010\"\372"),
        LITERAL("\004\010oi\000\000"),
        LITERAL("\000\021\011\000\000\000\000\000\000\360\277\377\377\377\377")};
    for (size_t i = 0; i < LENGTH(refused); i++) {
        assert_false(decode(FRAMEWORK_NONE, refused[i], NULL));
        assert_false(decode(FRAMEWORK_RAILS, refused[i], NULL));
    }
    assert_false(decode(FRAMEWORK_RAILS, LITERAL(MARSHAL_SIGNATURE "T"), NULL));
}

TEST(depth_and_links_are_bounded) {
    for (int levels = 10; levels <= 40; levels += 30) {
        struct buffer doubling = {0};
        buffer_add(&doubling, LITERAL(MARSHAL_SIGNATURE));
        for (int i = 0; i < levels; i++)
            buffer_add(&doubling, LITERAL("[\007"));
        buffer_add(&doubling, LITERAL("[\000"));
        for (int i = levels; i > 0; i--)
            buffer_printf(&doubling, "@%c", i + 5);
        assert_int_equal(decode(FRAMEWORK_NONE, buffer_slice(&doubling), NULL), levels == 10);
        buffer_free(&doubling);
    }
    struct buffer deep = {0};
    buffer_add(&deep, LITERAL(MARSHAL_SIGNATURE));
    for (int i = 0; i < 100000; i++)
        buffer_add(&deep, LITERAL("[\006"));
    buffer_add_char(&deep, '0');
    assert_false(decode(FRAMEWORK_NONE, buffer_slice(&deep), NULL));
    buffer_free(&deep);
}

TEST(what_is_written_reads_back) {
    struct datum items[] = {{DATUM_SYMBOL, .text = LITERAL("é")},
                            datum_text(LITERAL("é")),
                            {DATUM_SYMBOL, .text = LITERAL("é")},
                            {DATUM_INTEGER, .text = LITERAL("-18446744073709551616")},
                            {DATUM_DECIMAL, .text = LITERAL("-0.0010")},
                            {DATUM_DATE, .micros = -62135596800000000},
                            {DATUM_INSTANT, .micros = -62135596799999999},
                            {DATUM_INTERVAL, .micros = -3600500000, .days = 3, .months = -14}};
    const struct datum list = {DATUM_LIST, .items = items, .count = LENGTH(items)};
    for (enum compression kind = COMPRESS_NONE; kind <= COMPRESS_ZLIB; kind++) {
        const struct value_rule rule = {.format = FORMAT_MARSHAL,
                                        .compress = kind,
                                        .cache.framework = (unsigned)FRAMEWORK_RAILS};
        struct buffer out = {0};
        assert_true(value_write(&rule, &list, &out, &(struct error){0}));
        assert_decodes(
            FRAMEWORK_RAILS, buffer_slice(&out),
            "[:é, \"é\", :é, -18446744073709551616, decimal(-0.001), date(0001-01-01), "
            "instant(0001-01-01T00:00:00.000001Z), interval(-14 months 3 days -3600500000 us)]");
        buffer_free(&out);
    }
}

RUN_TESTS(CASE(times_are_instants_whatever_their_class), CASE(dates_and_durations_are_plain_values),
          CASE(numbers_have_one_spelling), CASE(links_are_followed),
          CASE(other_classes_are_a_name_with_fields), CASE(rails_6_1_entries_are_unwrapped),
          CASE(rails_7_entries_are_unwrapped), CASE(other_bytes_are_refused),
          CASE(depth_and_links_are_bounded), CASE(what_is_written_reads_back))
