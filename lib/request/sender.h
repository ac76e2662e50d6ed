/* Requests a tier's URLs, each once for each variant, no faster than the application can bear. It
 * counts each URL as written, missing or bad. */
#pragma once

#include "http/site.h"
#include "request/width.h"
#include "transfer/transfer.h"

/* Finds the page that most URLs end at, if there is one, by Boyer and Moore's vote. */
struct commonest_page {
    uint64_t digest, lead, count; /* `count` is a lower bound */
    struct shown words;           /* as in "redirect to /login" */
};

struct sender {
    struct tier_progress *progress;
    /* Comes before each request, and may wait or fail. */
    bool (*admit)(void *context, struct slice target, struct error *err);
    void *context;

    struct width width;
    struct pacer pacer;
    struct url_slot *slots;
    size_t slot_count, running, waiting;
    uint64_t successes;  /* requests, and not URLs */
    uint64_t body_bytes; /* of the largest recent answer */
    bool was_answered;
    struct retry outage; /* since the first of the refusals that no success has followed */
    double resumes_at;
    struct error fault; /* why no more may be sent */
    bool has_failed;    /* a call has failed because of the application */
    struct shown last_failure;
    struct commonest_page commonest;
};

/* Set the first three members before. It must not move afterwards. */
void sender_open(struct sender *sender);
void sender_close(struct sender *sender); /* cancels what is under way */
/* Both fail with ERROR_BLOCKED once too many URLs have failed. */
bool sender_add(struct sender *sender, struct slice target, struct error *err);
bool sender_flush(struct sender *sender, struct error *err);
