#include "redis/client.h"

#include "unit.h"

static void push(struct queue *queue, const char *key, const char *command) {
    queue_push(queue, &(struct queued){.request.key = slice_of(key)}, slice_of(command));
}

static void pop_expecting(struct queue *queue, const char *key, const char *command) {
    struct slice stored;
    const struct queued entry = queue_front(queue, &stored);
    assert_slice(entry.request.key, key);
    assert_slice(stored, command);
    queue_pop(queue);
}

TEST(order_holds_while_the_buffers_are_reused) {
    struct queue queue = {0};
    for (int i = 0; i < 5000; i++) {
        push(&queue, show("k%d", i).text, show("SET %d", i).text);
        if (i >= 7)
            pop_expecting(&queue, show("k%d", i - 7).text, show("SET %d", i - 7).text);
    }
    assert_int_equal(queue.count, 7);
    assert_true(queue.commands.bytes.capacity < 5000);
    queue_free(&queue);
}

TEST(asking_is_sent_but_is_no_part_of_the_command) {
    struct queue queue = {0};
    queue_push(&queue, &(struct queued){.request.key = LITERAL("a"), .asking = true},
               LITERAL("one"));
    assert_slice(queue_unsent(&queue), "*1\r\n$6\r\nASKING\r\none");
    pop_expecting(&queue, "a", "one");
    assert_int_equal(queue_bytes(&queue), 0);
    queue_free(&queue);
}

TEST(a_command_that_has_begun_to_go_out_is_not_dropped) {
    struct queue queue = {0};
    push(&queue, "a", "1111");
    push(&queue, "b", "2222");
    push(&queue, "c", "3333");
    queue.sent = 5;
    queue_drop_unsent(&queue, 4);
    assert_int_equal(queue.count, 3);
    queue_drop_unsent(&queue, 0);
    assert_int_equal(queue.count, 2);
    pop_expecting(&queue, "a", "1111");
    assert_slice(queue_unsent(&queue), "222");
    queue_free(&queue);
}

TEST(a_buffer_that_is_taken_over_follows_the_earlier_commands) {
    struct queue queue = {0};
    struct buffer large = {0};
    buffer_add(&large, LITERAL("large"));
    push(&queue, "a", "small");
    push(&queue, "b", "");
    queue_take_command(&queue, &large);
    assert_null(large.data);
    pop_expecting(&queue, "a", "small");
    pop_expecting(&queue, "b", "large");
    queue_free(&queue);
}

RUN_TESTS(CASE(order_holds_while_the_buffers_are_reused),
          CASE(asking_is_sent_but_is_no_part_of_the_command),
          CASE(a_command_that_has_begun_to_go_out_is_not_dropped),
          CASE(a_buffer_that_is_taken_over_follows_the_earlier_commands))
