#include "protocol/pgoutput.h"

/* PostgreSQL counts microseconds from the year 2000. */
static const double POSTGRES_EPOCH = 946684800;

/* A read past the end sets `data` to NULL, and every later read fails too. */
static struct slice take(struct slice *rest, size_t length) {
    if (rest->data == NULL || length > rest->length)
        return *rest = (struct slice){0};
    const struct slice taken = {rest->data, length};
    *rest = slice_from(*rest, length);
    return taken;
}

static uint64_t take_number(struct slice *rest, size_t size) {
    const struct slice bytes = take(rest, size);
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.length; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

static uint32_t take_id(struct slice *rest) {
    return (uint32_t)take_number(rest, 4);
}

static double take_time(struct slice *rest) {
    return (double)(int64_t)take_number(rest, 8) / 1e6 + POSTGRES_EPOCH;
}

static const char *take_string(struct slice *rest) {
    return rest->data != NULL ? take(rest, strnlen(rest->data, rest->length) + 1).data : NULL;
}

bool pgoutput_next_column(struct pgoutput_list *columns, struct pgoutput_column *column) {
    if (columns->count == 0)
        return false;
    columns->count--;
    column->is_identity = (take_number(&columns->bytes, 1) & 1) != 0;
    column->name = take_string(&columns->bytes);
    column->type = take_id(&columns->bytes);
    return take(&columns->bytes, 4).data != NULL; /* the type's modifier */
}

bool pgoutput_next_cell(struct pgoutput_list *row, struct pgoutput_cell *cell) {
    if (row->count == 0)
        return false;
    row->count--;
    const uint64_t tag = take_number(&row->bytes, 1);
    *cell = (struct pgoutput_cell){.is_unchanged = tag == 'u'};
    if (tag == 't')
        cell->text = take(&row->bytes, take_id(&row->bytes));
    else if (tag != 'n' && tag != 'u')
        row->bytes = (struct slice){0};
    return row->bytes.data != NULL;
}

bool pgoutput_next_relation(struct pgoutput_list *truncated, uint32_t *relation) {
    if (truncated->count == 0)
        return false;
    truncated->count--;
    *relation = take_id(&truncated->bytes);
    return truncated->bytes.data != NULL;
}

static struct pgoutput_list take_row(struct slice *rest) {
    const size_t count = take_number(rest, 2);
    const struct pgoutput_list row = {count, *rest};
    struct pgoutput_list unread = row;
    for (struct pgoutput_cell cell; pgoutput_next_cell(&unread, &cell);)
        continue;
    *rest = unread.bytes;
    return row;
}

static void take_relation(struct slice *rest, struct pgoutput_message *message) {
    message->relation = take_id(rest);
    message->schema = take_string(rest);
    message->table = take_string(rest);
    take(rest, 1); /* the kind of replica identity, which the columns spell out */
    const size_t count = take_number(rest, 2);
    struct pgoutput_list unread = message->columns = (struct pgoutput_list){count, *rest};
    for (struct pgoutput_column column; pgoutput_next_column(&unread, &column);)
        continue;
    *rest = unread.bytes;
}

static void take_change(struct slice *rest, struct pgoutput_message *message) {
    const enum pgoutput_kind kind = message->kind;
    message->relation = take_id(rest);
    message->old_row_is_whole = kind != PGOUTPUT_INSERT && slice_accept(rest, 'O');
    const bool has_old_row =
        message->old_row_is_whole || (kind != PGOUTPUT_INSERT && slice_accept(rest, 'K'));
    if (has_old_row)
        message->old_row = take_row(rest);
    if (kind != PGOUTPUT_DELETE && slice_accept(rest, 'N'))
        message->new_row = take_row(rest);
    else if (kind != PGOUTPUT_DELETE || !has_old_row)
        *rest = (struct slice){0};
}

bool pgoutput_parse(struct slice bytes, struct pgoutput_message *message) {
    *message = (struct pgoutput_message){.kind = (enum pgoutput_kind)take_number(&bytes, 1)};
    switch (message->kind) {
    case PGOUTPUT_BEGIN:
        take(&bytes, 8); /* where the commit record starts */
        message->committed_at = take_time(&bytes);
        message->xid = take_id(&bytes);
        break;
    case PGOUTPUT_COMMIT:
        take(&bytes, 1 + 8); /* flags, and where the commit record starts */
        message->end = take_number(&bytes, 8);
        message->committed_at = take_time(&bytes);
        break;
    case PGOUTPUT_RELATION:
        take_relation(&bytes, message);
        break;
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        take_change(&bytes, message);
        break;
    case PGOUTPUT_TRUNCATE:
        message->truncated.count = take_id(&bytes);
        take(&bytes, 1); /* CASCADE and RESTART IDENTITY */
        if (message->truncated.count > bytes.length)
            return false;
        message->truncated.bytes = take(&bytes, message->truncated.count * 4);
        break;
    default:
        message->kind = PGOUTPUT_OTHER;
        take(&bytes, bytes.length);
    }
    return bytes.data != NULL && bytes.length == 0;
}

bool pgoutput_parse_frame(struct slice bytes, struct pgoutput_frame *frame) {
    const uint64_t tag = take_number(&bytes, 1);
    frame->is_keepalive = tag == 'k';
    frame->position = take_number(&bytes, 8);
    take(&bytes, frame->is_keepalive ? 8 : 16); /* the time; before it in data, the WAL's end */
    frame->wants_reply = frame->is_keepalive && take_number(&bytes, 1) != 0;
    return frame->is_keepalive ? bytes.data != NULL
                               : tag == 'w' && pgoutput_parse(bytes, &frame->message);
}

void pgoutput_status(uint64_t received, uint64_t confirmed, double unix_time, bool wants_reply,
                     char out[static PGOUTPUT_STATUS_SIZE]) {
    const uint64_t written_flushed_applied_time[] = {
        received, confirmed, confirmed, (uint64_t)(int64_t)((unix_time - POSTGRES_EPOCH) * 1e6)};
    *out++ = 'r';
    for (size_t i = 0; i < LENGTH(written_flushed_applied_time); i++)
        for (int shift = 56; shift >= 0; shift -= 8)
            *out++ = (char)(written_flushed_applied_time[i] >> shift);
    *out = (char)wants_reply;
}
