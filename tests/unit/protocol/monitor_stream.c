#include "protocol/monitor_stream.h"

#include "unit.h"

static void note(void *context, const struct monitor_event *event) {
    buffer_printf(context, "%c %lu %.*s %s\n", "-RWDAPFGN"[event->action], event -> database,
                  (int)event -> client.length, event->client.data, show_quoted(event->key).text);
}

TEST(events_do_not_depend_on_how_the_bytes_arrive) {
    const struct slice bytes =
        LITERAL("+OK\r\n"
                "+1.500000 [0 [::1]:7] \"MGET\" \"a\" \"b\\\" \\\\\"\r\n"
                "+1.600000 [2 h:8] \"mset\" \"c\" \"] \\\"get\\\" \\\"x\\\"\" \"\\x64\" \"\"\r\n"
                "+1.700000 [0 h:9] \"eval\" \"script\" \"1\" \"e\"\r\n"
                "+1.800000 [0 lua] \"GETEX\" \"e\" \"EX\" \"5\"\r\n"
                "+1.900000 [0 h:9] \"flushall\"\r\n");
    for (size_t size = 1; size <= bytes.length; size++) {
        struct buffer seen = {0};
        struct monitor_stream stream = {.on_event = note, .context = &seen};
        for (size_t at = 0; at < bytes.length; at += size)
            monitor_stream_feed(&stream,
                                (struct slice){bytes.data + at, MIN(size, bytes.length - at)});
        assert_string_equal(buffer_text(&seen), "R 0 [::1]:7 \"a\"\n"
                                                "R 0 [::1]:7 \"b\\\" \\\\\"\n"
                                                "W 2 h:8 \"c\"\n"
                                                "W 2 h:8 \"d\"\n"
                                                "R 0 h:9 \"e\"\n"
                                                "A 0 h:9 \"e\"\n"
                                                "F 0 h:9 \"flushall\"\n");
        assert_near(stream.event.at, 1.9);
        monitor_stream_free(&stream);
        buffer_free(&seen);
    }
}

TEST(a_huge_word_is_not_stored) {
    struct buffer seen = {0};
    struct monitor_stream stream = {.on_event = note, .context = &seen};
    monitor_stream_feed(&stream, LITERAL("+1.000000 [0 h:1] \"mset\""));
    for (int word = 0; word < 2; word++) {
        monitor_stream_feed(&stream, LITERAL(" \""));
        for (int i = 0; i < 100000; i++)
            monitor_stream_feed(&stream, LITERAL("0123456789"));
        monitor_stream_feed(&stream, LITERAL("\""));
    }
    monitor_stream_feed(&stream, LITERAL(" \"k\" \"v\"\r\n"));
    assert_string_equal(buffer_text(&seen), "W 0 h:1 \"k\"\n");
    assert_in_range(stream.text.capacity, 1, 100000);
    monitor_stream_free(&stream);
    buffer_free(&seen);
}

RUN_TESTS(CASE(events_do_not_depend_on_how_the_bytes_arrive), CASE(a_huge_word_is_not_stored))
