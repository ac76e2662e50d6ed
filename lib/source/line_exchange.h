/* Lines to a child and lines back, both moved by the poll loop, so that neither side can block the
 * other. */
#pragma once

#include "base/child.h"
#include "base/loop.h"

/* Set `child.name`, `longest_line` and `timeout`; the rest is zero. */
struct exchange {
    struct child child;
    size_t longest_line;
    double timeout;
    struct buffer requests; /* the caller adds lines here, and counts each in `unanswered` */
    size_t unanswered;
    struct buffer answers;
    size_t sent, taken, scanned; /* offsets in those two; no line ends between the last two */
    bool is_started, input_is_closed, output_has_ended, is_skipping_line;
    double rests_until;
    struct loop *loop;
    struct watcher watchers[3];
};

/* Lines move only between these two calls. */
void exchange_watch(struct exchange *exchange, struct loop *loop);
void exchange_unwatch(struct exchange *exchange);

bool exchange_start(struct exchange *exchange, const char *const *arguments, const char *directory,
                    struct error *err);
/* Whether exchange_take would return at once. */
bool exchange_has_answer(struct exchange *exchange);
/* The next line, valid until the next wait. Its data is NULL if it was over `longest_line`. Fails
 * with ERROR_FAILED if the child ends first, or takes longer than `timeout`. */
bool exchange_take(struct exchange *exchange, struct slice *line, struct error *err);
/* Ends the child, and forgets all lines. It can be started again. */
void exchange_stop(struct exchange *exchange);
