/* The streams come from OpenJDK 17 and Spring 4.3. */
#include "frameworks.h"
#include "unit.h"
#include "value/codec.h"

#define SPRING_ROW                                                                                 \
    LITERAL(                                                                                       \
        "\254\355\000\005sr\0001org.springframework.util.LinkedCaseInsensitiveMapiEkM\321=f$"      \
        "\002\000\003L\000\023caseInsensitiveKeyst\000\023Ljava/util/"                             \
        "HashMap;L\000\006localet\000\022Ljava/util/Locale;L\000\011targetMapt\000\031Ljava/util/" \
        "LinkedHashMap;xpsr\000\021java.util.HashMap\005\007\332\301\303\026`"                     \
        "\321\003\000\002F\000\012loadFactorI\000\011thresholdxp\077@"                             \
        "\000\000\000\000\000\014w\010\000\000\000\020\000\000\000\003t\000\001dq\000~"            \
        "\000\007t\000\001tq\000~\000\010t\000\002idt\000\002Idxsr\000\020java.util.Locale~"       \
        "\370\021`\2340\371\354\003\000\006I\000\010hashcodeL\000\007countryt\000\022Ljava/lang/"  \
        "String;L\000\012extensionsq\000~\000\014L\000\010languageq\000~"                          \
        "\000\014L\000\006scriptq\000~\000\014L\000\007variantq\000~"                              \
        "\000\014xp\377\377\377\377t\000\000q\000~\000\016t\000\002enq\000~\000\016q\000~"         \
        "\000\016xsr\0003org.springframework.util.LinkedCaseInsensitiveMap$"                       \
        "1\245\345e\340\200\351[\322\002\000\001L\000\006this$0t\0003Lorg/springframework/util/"   \
        "LinkedCaseInsensitiveMap;xr\000\027java.util."                                            \
        "LinkedHashMap4\300N\134\020l\300\373\002\000\001Z\000\013accessOrderxq\000~\000\005\077@" \
        "\000\000\000\000\000\014w\010\000\000\000\020\000\000\000\003q\000~"                      \
        "\000\012sr\000\016java.lang.Long;\213\344\220\314\217#"                                   \
        "\337\002\000\001J\000\005valuexr\000\020java.lang."                                       \
        "Number\206\254\225\035\013\224\340\213\002\000\000xp\000\000\000\000\000\000\000\001q"    \
        "\000~\000\007sr\000\024java.math.BigDecimalT\307\025W\371\201("                           \
        "O\003\000\002I\000\005scaleL\000\006intValt\000\026Ljava/math/"                           \
        "BigInteger;xq\000~\000\025\000\000\000\002sr\000\024java.math."                           \
        "BigInteger\214\374\237\037\251;"                                                          \
        "\373\035\003\000\006I\000\010bitCountI\000\011bitLengthI\000\023firstNonzeroByteNumI\000" \
        "\014lowestSetBitI\000\006signum[\000\011magnitudet\000\002[Bxq\000~"                      \
        "\000\025\377\377\377\377\377\377\377\377\377\377\377\376\377\377\377\376\000\000\000\001" \
        "ur\000\002[B\254\363\027\370\006\010T\340\002\000\000xp\000\000\000\002\001\302xxq\000~"  \
        "\000\010sr\000\022java.sql.Timestamp&"                                                    \
        "\030\325\310\001S\277e\002\000\001I\000\005nanosxr\000\016java.util."                     \
        "Datehj\201\001KYt\031\003\000\000xpw\010\377\377\377\377\377\377\374\030x;"               \
        "\213\207\300x\000q\000~\000\004")

static bool decode(enum value_format format, struct slice bytes) {
    const struct value_rule rule = {.format = format,
                                    .cache.framework = (unsigned)FRAMEWORK_SPRING};
    struct arena arena = {0};
    const bool ok = value_read(&rule, bytes, &arena, &(struct datum){0});
    arena_free(&arena);
    return ok;
}

/* With `round_trips` at 1, what preheat writes of the value must decode to the same. */
static void assert_decodes(enum value_format format, struct slice bytes, int round_trips,
                           const char *expected) {
    const struct value_rule rule = {.format = format,
                                    .cache.framework = (unsigned)FRAMEWORK_SPRING};
    struct arena arena = {0};
    struct buffer out = {0};
    struct datum datum;
    assert_true(value_read(&rule, bytes, &arena, &datum));
    datum_show(&out, &datum);
    assert_string_equal(buffer_text(&out), expected);
    if (round_trips > 0) {
        out.length = 0;
        assert_true(value_write(&rule, &datum, &out, &(struct error){0}));
        assert_decodes(format, buffer_slice(&out), round_trips - 1, expected);
    }
    buffer_free(&out);
    arena_free(&arena);
}

TEST(springs_row_is_a_plain_map) {
    assert_decodes(
        FORMAT_JAVA, SPRING_ROW, 1,
        "{\"Id\": 1, \"d\": decimal(4.50), \"t\": instant(1969-12-31T23:59:59.999000Z)}");
}

TEST(the_jdks_classes_are_plain_values) {
    assert_decodes(
        FORMAT_JAVA,
        LITERAL(
            "\254\355\000\005sr\000\023java.util."
            "ArrayListx\201\322\035\231\307a\235\003\000\001I\000\004sizexp\000\000\000\010w\004"
            "\000\000\000\010sr\000\021java.util.CollSerW\216\253\266:"
            "\033\250\021\003\000\001I\000\003tagxp\000\000\000\001w\004\000\000\000\001t\000\011a"
            "\300\200\355\240\274\355\276\211xsq\000~"
            "\000\002\000\000\000\003w\004\000\000\000\002t\000\001ksr\000\021java.lang."
            "Boolean\315 "
            "r\200\325\234\372\356\002\000\001Z\000\005valuexp\001xsr\000\032java.util.Arrays$"
            "ArrayList\331\244<\276\315\210\006\322\002\000\001[\000\001at\000\023[Ljava/lang/"
            "Object;xpur\000\023[Ljava.lang.String;\255\322V\347\351\035{"
            "G\002\000\000xp\000\000\000\001q\000~\000\006sr\000\024java.math."
            "BigDecimalT\307\025W\371\201(O\003\000\002I\000\005scaleL\000\006intValt\000\026Ljava/"
            "math/"
            "BigInteger;xr\000\020java.lang."
            "Number\206\254\225\035\013\224\340\213\002\000\000xp\000\000\000\003sr\000\024java."
            "math.BigInteger\214\374\237\037\251;"
            "\373\035\003\000\006I\000\010bitCountI\000\011bitLengthI\000\023firstNonzeroByteNumI"
            "\000\014lowestSetBitI\000\006signum[\000\011magnitudet\000\002[Bxq\000~"
            "\000\020\377\377\377\377\377\377\377\377\377\377\377\376\377\377\377\376\377\377\377"
            "\377ur\000\002["
            "B\254\363\027\370\006\010T\340\002\000\000xp\000\000\000\001\005xxsq\000~"
            "\000\016\377\377\377\375sq\000~"
            "\000\022\377\377\377\377\377\377\377\377\377\377\377\376\377\377\377\376\000\000\000"
            "\001uq\000~\000\025\000\000\000\001\001xxsr\000\016java.util."
            "UUID\274\231\003\367\230m\205/"
            "\002\000\002J\000\014leastSigBitsJ\000\013mostSigBitsxp\273mk\271\2758\012\021\240\356"
            "\274\231\234\013N\370sr\000\015java.sql."
            "Date\024\372Fh\0775f\227\002\000\000xr\000\016java.util."
            "Datehj\201\001KYt\031\003\000\000xpw\010\000\000\000\000\005&\134\000xsr\000\015java."
            "time.Ser\225]\204\272\033\042H\262\014\000\000xpw\007\003\000\000\007\352\003\001xx"),
        0,
        "[[\"a\\x00🎉\"], {\"k\": true}, [\"k\"], decimal(-0.005), decimal(1E+3), "
        "uuid(a0eebc999c0b4ef8bb6d6bb9bd380a11), date(1970-01-02), java.time.Ser{\"@data\": "
        "[bytes(03000007ea0301)]}]");
}

TEST(an_unknown_class_is_a_map_even_if_it_holds_itself) {
    assert_decodes(
        FORMAT_JAVA,
        LITERAL("\254\355\000\005sr\000\006Q$"
                "Item\000\000\000\000\000\000\000\001\002\000\004F\000\001wL\000\005colort\000\011L"
                "Q$Color;L\000\004selft\000\022Ljava/lang/"
                "Object;[\000\005sizest\000\002[Ixr\000\006Q$"
                "Base\000\000\000\000\000\000\000\001\002\000\001C\000\001cxp\000x\077\000\000\000~"
                "r\000\007Q$Color\000\000\000\000\000\000\000\000\022\000\000xr\000\016java.lang."
                "Enum\000\000\000\000\000\000\000\000\022\000\000xpt\000\003REDq\000~"
                "\000\005ur\000\002[IM\272`&"
                "v\352\262\245\002\000\000xp\000\000\000\002\000\000\000\001\377\377\377\376"),
        0,
        "Q$Item{\"c\": 120, \"w\": 0.5, \"color\": Q$Color{\"name\": \"RED\"}, \"self\": Q$Item{}, "
        "\"sizes\": [I[1, -2]}");
}

TEST(jacksons_wrappers_become_types) {
    assert_decodes(
        FORMAT_JSON,
        LITERAL(
            "{\"@class\":\"org.springframework.util.LinkedCaseInsensitiveMap\",\"id\":[\"java.lang."
            "Long\",9223372036854775807],\"price\":[\"java.math.BigDecimal\",4.50],\"weight\":["
            "\"java.lang.Float\",0.1],\"raw\":[\"[B\",\"AP8NCg==\"],\"at\":[\"java.sql.Timestamp\","
            "-1],\"opens\":[\"java.sql.Time\",\"09:30:01\"],\"ids\":[\"java.util.ArrayList\",[["
            "\"java.util.UUID\",\"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11\"],null]]}"),
        1,
        "{\"id\": 9223372036854775807, \"price\": decimal(4.50), \"weight\": 0.1, \"raw\": "
        "bytes(00ff0d0a), \"at\": instant(1969-12-31T23:59:59.999000Z), \"opens\": time(09:30:01), "
        "\"ids\": [uuid(a0eebc999c0b4ef8bb6d6bb9bd380a11), null]}");
    assert_decodes(FORMAT_JSON, LITERAL("{\"@class\":\"shop.Product\",\"id\":7,\"sizes\":[1,2]}"),
                   1, "shop.Product{\"id\": 7, \"sizes\": [1, 2]}");
}

TEST(null_value_is_null_under_both_serializers) {
    const struct slice bytes = LITERAL(
        "\254\355\0\5sr\0+org.springframework.cache.support.NullValue\0\0\0\0\0\0\0\1\2\0\0xp");
    assert_decodes(FORMAT_JAVA, bytes, 1, "null");
    assert_decodes(FORMAT_JSON, bytes, 1, "null");
}

TEST(other_bytes_are_refused) {
    for (size_t length = 0; length < SPRING_ROW.length; length++)
        assert_false(decode(FORMAT_JAVA, (struct slice){SPRING_ROW.data, length}));
    assert_false(decode(FORMAT_JAVA, LITERAL("{\"id\":7}")));
    assert_false(decode(FORMAT_JSON, LITERAL("{\"id\":7}")));
    assert_false(decode(FORMAT_JSON, SPRING_ROW));
    /* A handle that was never given out, and a class that is its own parent. */
    assert_false(decode(FORMAT_JAVA, LITERAL("\254\355\0\5q\0~\0\0")));
    assert_false(decode(FORMAT_JAVA, LITERAL("\254\355\0\5sr\0\1A12345678\2\0\0xq\0~\0\0")));
}

TEST(depth_is_bounded) {
    for (size_t depth = DECODE_MAX_DEPTH / 2; depth <= 2 * (size_t)DECODE_MAX_DEPTH; depth *= 4) {
        struct buffer bytes = {0};
        buffer_add(&bytes, LITERAL("\254\355\0\5ur\0\2[[12345678\2\0\0xp\0\0\0\1"));
        for (size_t i = 0; i < depth; i++)
            buffer_add(&bytes, LITERAL("uq\0~\0\0\0\0\0\1"));
        buffer_add_char(&bytes, 'p');
        assert_int_equal(decode(FORMAT_JAVA, buffer_slice(&bytes)), depth < DECODE_MAX_DEPTH);
        buffer_free(&bytes);
    }
}

RUN_TESTS(CASE(springs_row_is_a_plain_map), CASE(the_jdks_classes_are_plain_values),
          CASE(an_unknown_class_is_a_map_even_if_it_holds_itself),
          CASE(jacksons_wrappers_become_types), CASE(null_value_is_null_under_both_serializers),
          CASE(other_bytes_are_refused), CASE(depth_is_bounded))
