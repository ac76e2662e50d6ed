/* The input is a frame of the replication stream. */
#include "target.h"

#include "protocol/pgoutput.h"

static void read_row(struct pgoutput_list row, struct slice input) {
    size_t left = row.count;
    for (struct pgoutput_cell cell; pgoutput_next_cell(&row, &cell); left--)
        assert(cell.text.data == NULL || (!cell.is_unchanged && cell.text.data + cell.text.length <=
                                                                    input.data + input.length));
    assert(left == 0);
}

void fuzz_one(struct slice input) {
    struct pgoutput_frame frame;
    if (!pgoutput_parse_frame(input, &frame) || frame.is_keepalive)
        return;
    struct pgoutput_message *message = &frame.message;
    read_row(message->old_row, input);
    read_row(message->new_row, input);
    size_t left = message->columns.count + message->truncated.count;
    for (struct pgoutput_column column; pgoutput_next_column(&message->columns, &column); left--)
        assert(strlen(column.name) < input.length);
    for (uint32_t relation; pgoutput_next_relation(&message->truncated, &relation);)
        left--;
    assert(left == 0);
    if (message->kind == PGOUTPUT_RELATION)
        assert(strlen(message->schema) + strlen(message->table) < input.length);
}
