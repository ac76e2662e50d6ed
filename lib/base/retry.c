#include "base/retry.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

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
    *err = (struct error){0};
    return true;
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
