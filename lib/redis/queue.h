/* A node's commands, oldest first. Each stays until its reply has come, so that an error can name
 * its key and a redirect or a new connection can send it again. */
#pragma once

#include "redis/redis.h"

struct fifo {
    struct buffer bytes;
    size_t head;
};

struct queued {
    struct request request; /* its key is stored apart, so only the length counts */
    size_t size;
    uint64_t serial; /* counts the client's requests, and stays when one moves to another node */
    uint8_t redirects;
    uint8_t hang_ups; /* times that the server closed the connection on it */
    bool was_held_up; /* an outage stopped the queue at this entry */
    bool asking;      /* ASKING precedes the command, and adds a reply */
};

/* Zero is an empty queue. */
struct queue {
    struct fifo entries, commands, keys;
    size_t count;
    size_t sent; /* bytes of `commands` */
};

void queue_push(struct queue *queue, const struct queued *entry, struct slice command);
/* Gives the newest entry its command without a second copy, and leaves `command` empty. */
void queue_take_command(struct queue *queue, struct buffer *command);
/* Entry number `index`; it is valid until the queue changes. */
struct queued *queue_at(const struct queue *queue, size_t index);
/* The oldest entry, with its key and its command (without ASKING) pointing into the queue. */
struct queued queue_front(const struct queue *queue, struct slice *command);
void queue_pop(struct queue *queue);
size_t queue_bytes(const struct queue *queue);
struct slice queue_unsent(const struct queue *queue);
/* Forgets the commands that begin more than `margin` bytes past what was sent. */
void queue_drop_unsent(struct queue *queue, size_t margin);
void queue_free(struct queue *queue);
