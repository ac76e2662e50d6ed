#include "base/retry.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

/* After a late wake-up the pacer catches up by at most CATCH_UP seconds, to avoid a burst. */
static const double CATCH_UP = 0.05, SHORTEST_WAIT = 0.002, PORTION_SECONDS = 0.025;

double pacer_take(struct pacer *pacer, double count, double now) {
    pacer = pacer->shared != NULL ? pacer->shared : pacer;
    if (pacer->rate <= 0)
        return 0;
    const double start = pacer->next == 0 ? now : fmax(pacer->next, now - CATCH_UP);
    pacer->next = start + count / pacer->rate;
    return start - now >= SHORTEST_WAIT ? start - now : 0;
}

size_t pacer_portion(const struct pacer *pacer, size_t most) {
    return pacer->rate <= 0 ? most
                            : (size_t)fmin(ceil(pacer->rate * PORTION_SECONDS), (double)most);
}

static const double FIRST_DELAY = 0.05, LONGEST_DELAY = 2, SHORTEST_ATTEMPT = 0.5;

bool retry_delay(struct retry *retry, double *delay, struct error *err) {
    if (err->kind != ERROR_OUTAGE)
        return false;
    if (retry->attempts == 0)
        retry->give_up_at = clock_now() + retry->timeout;
    const double left = retry->give_up_at - clock_now();
    if (left <= 0) {
        err->kind = ERROR_TIMEOUT;
        if (retry->timeout > 0)
            error_hint(err, "gave up after retry.timeout, %s", show_duration(retry->timeout).text);
        return false;
    }
    log_line(retry->attempts == 0 ? LOG_WARNING : LOG_DEBUG, "%s; retrying%s", err->message,
             left == NEVER ? "" : show(" for up to %s", show_duration(left).text).text);
    const double ceiling = fmin(FIRST_DELAY * exp2(retry->attempts++), LONGEST_DELAY);
    *delay = fmin(left, ceiling * (0.5 + random_share(&(struct random){random_entropy()}) / 2));
    return recovered(err);
}

bool retry_again(struct retry *retry, struct loop *loop, struct error *err) {
    double delay;
    return retry_delay(retry, &delay, err) && loop_sleep(loop, delay, err);
}

double retry_attempt_end(const struct retry *retry, double seconds) {
    const double now = clock_now();
    if (retry->attempts == 0)
        return now + seconds;
    return now + fmin(seconds, fmax(retry->give_up_at - now, SHORTEST_ATTEMPT));
}
