/* Requests a tier's URLs, each once for each variant, no faster than the application can bear. It
 * counts each URL as written, missing or bad. */
#pragma once

#include "http/site.h"
#include "transfer/transfer.h"

#include <stdbool.h>
#include <stdint.h>

/* Decides how many requests may be under way, from the time of their answers. It does no I/O.
 *
 * The width begins at 1, and grows after each round of answers that were as fast as the first ones.
 * Slower answers mean that requests wait for the application's workers, and so do its users. The
 * width then falls to under half, which leaves workers idle, and stays there for a long while. */
struct timing {
    double count, seconds; /* the latter is the mean */
    /* Of the logarithms, which one slow page sways less: their mean and squared deviations. */
    double mean, squares;
};

struct width {
    uint64_t now, most;
    double max_latency; /* NAN to go by the first answers */
    uint64_t round;     /* rises with each change, so that older requests do not count */
    struct timing usual, latest;
    double holds_until; /* 0 while it grows */
    double gap;         /* to leave between requests, once even one at a time is too much */
};

struct width width_create(uint64_t most, double max_latency);
/* Takes the time of a request that was started in `round`. */
void width_note(struct width *width, uint64_t round, double seconds, double now);
void width_note_failure(struct width *width, uint64_t round, double now);
/* For a refusal or a passed limit. */
void width_narrow(struct width *width, double now);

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

    struct session *session;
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
