/* A node's commands, oldest first. Each stays until its reply has come, so that an error can name
 * its key and a redirect or a new connection can send it again. */
#include "redis/client.h"

#define ASKING LITERAL("*1\r\n$6\r\nASKING\r\n")

static struct slice fifo_contents(const struct fifo *fifo) {
    return slice_from(buffer_slice(&fifo->bytes), fifo->head);
}

static void fifo_add(struct fifo *fifo, struct slice bytes) {
    const bool is_full = fifo->bytes.length + bytes.length > fifo->bytes.capacity;
    if (fifo->head == fifo->bytes.length || (is_full && fifo->head >= fifo->bytes.length / 2)) {
        buffer_drop_front(&fifo->bytes, fifo->head);
        fifo->head = 0;
    }
    buffer_add(&fifo->bytes, bytes);
}

void queue_push(struct queue *queue, const struct queued *entry, struct slice command) {
    struct queued stored = *entry;
    stored.size = command.length + (entry->asking ? ASKING.length : 0);
    fifo_add(&queue->entries, (struct slice){(const char *)&stored, sizeof stored});
    fifo_add(&queue->keys, entry->request.key);
    if (entry->asking)
        fifo_add(&queue->commands, ASKING);
    fifo_add(&queue->commands, command);
    queue->count++;
}

void queue_take_command(struct queue *queue, struct buffer *command) {
    const struct slice earlier = fifo_contents(&queue->commands);
    queue_at(queue, queue->count - 1)->size += command->length;
    buffer_reserve(command, earlier.length);
    memmove(command->data + earlier.length, command->data, command->length);
    memcpy(command->data, earlier.data, earlier.length);
    command->length += earlier.length;
    buffer_free(&queue->commands.bytes);
    queue->commands = (struct fifo){*command, 0};
    *command = (struct buffer){0};
}

struct queued *queue_at(const struct queue *queue, size_t index) {
    return (struct queued *)(void *)(queue->entries.bytes.data + queue->entries.head) + index;
}

struct queued queue_front(const struct queue *queue, struct slice *command) {
    struct queued entry = *queue_at(queue, 0);
    entry.request.key.data = fifo_contents(&queue->keys).data;
    *command = slice_from((struct slice){fifo_contents(&queue->commands).data, entry.size},
                          entry.asking ? ASKING.length : 0);
    return entry;
}

void queue_pop(struct queue *queue) {
    const struct queued *entry = queue_at(queue, 0);
    queue->commands.head += entry->size;
    queue->sent -= MIN(queue->sent, entry->size);
    queue->keys.head += entry->request.key.length;
    queue->entries.head += sizeof *entry;
    if (--queue->count == 0) {
        buffer_reset(&queue->commands.bytes);
        queue->commands.head = 0;
    }
}

size_t queue_bytes(const struct queue *queue) {
    return fifo_contents(&queue->commands).length;
}

struct slice queue_unsent(const struct queue *queue) {
    return slice_from(fifo_contents(&queue->commands), queue->sent);
}

void queue_drop_unsent(struct queue *queue, size_t margin) {
    while (queue->count > 0) {
        const struct queued *last = queue_at(queue, queue->count - 1);
        if (queue_bytes(queue) - last->size < queue->sent + margin)
            break;
        queue->commands.bytes.length -= last->size;
        queue->keys.bytes.length -= last->request.key.length;
        queue->entries.bytes.length -= sizeof *last;
        queue->count--;
    }
}

void queue_free(struct queue *queue) {
    buffer_free(&queue->entries.bytes);
    buffer_free(&queue->commands.bytes);
    buffer_free(&queue->keys.bytes);
    *queue = (struct queue){0};
}
