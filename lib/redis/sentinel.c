/* Asks the sentinels who the primary is. A demoted primary goes on acknowledging writes for a
 * while, and only one sentinel knows of a failover at first, so every one of them is asked. */
#include "base/log.h"
#include "protocol/resp.h"
#include "redis/client.h"

static const double ASK_SECONDS =
    1; /* a sentinel that is slower is passed over, if others answer */

struct opinion {
    struct address primary;
    long long epoch; /* -1 if the sentinel does not know the name */
    bool undecided;  /* a failover has begun, and has no winner yet */
};

static reply *ask(struct redis *redis, struct link *link, const char *question, double until,
                  struct error *err) {
    struct buffer command = {0};
    RESP(&command, LITERAL("SENTINEL"), slice_of(question),
         slice_of(redis->settings->sentinel.master));
    reply *answer = link_call(link, buffer_slice(&command), redis->loop, until, err);
    buffer_free(&command);
    return answer;
}

static struct address address_in(const reply *host, const reply *port,
                                 const struct address *sentinel) {
    return address_announced(reply_text(host), strtol(reply_text(port).data, NULL, 10), sentinel);
}

static bool consult(struct redis *redis, const struct address *sentinel, double seconds,
                    struct opinion *opinion, struct error *err) {
    const struct sentinel_settings *settings = &redis->settings->sentinel;
    const double until = clock_now() + seconds;
    struct link link = {0};
    reply *state = NULL, *address = NULL;
    bool ok = link_login(redis, &link, sentinel,
                         (struct credentials){settings->user, settings->password}, until, err) &&
              (state = ask(redis, &link, "MASTER", until, err)) != NULL &&
              (address = ask(redis, &link, "GET-MASTER-ADDR-BY-NAME", until, err)) != NULL;
    if (reply_has_code(address, "NOAUTH"))
        ok = failure(err, ERROR_FAILED, "it requires a password; set redis.sentinel.password");
    else if (reply_is_error(address))
        ok = failure(err, ERROR_FAILED, "%s", reply_text(address).data);
    *opinion = (struct opinion){.epoch = -1};
    if (reply_count(address) == 2) {
        const struct address old =
            address_in(reply_field(state, "ip"), reply_field(state, "port"), sentinel);
        opinion->primary = address_in(reply_at(address, 0), reply_at(address, 1), sentinel);
        opinion->epoch = strtoll(reply_text(reply_field(state, "config-epoch")).data, NULL, 10);
        const bool failing_over =
            strstr(reply_text(reply_field(state, "flags")).data, "failover_in_progress") != NULL;
        opinion->undecided = failing_over && address_equal(&old, &opinion->primary);
        opinion->epoch += failing_over; /* its epoch may have been read just before the promotion */
    }
    reply_free(state);
    reply_free(address);
    link_close(&link);
    if (!ok && (err->kind == ERROR_OUTAGE || err->kind == ERROR_FAILED))
        error_prefix(err, "the sentinel at %s", address_show(sentinel).text);
    return ok;
}

static bool poll_sentinels(struct redis *redis, double seconds, struct address *primary,
                           struct error *err) {
    const struct sentinel_settings *settings = &redis->settings->sentinel;
    struct opinion best = {.epoch = -1};
    struct error refusal = {0};
    bool reached = false;
    for (size_t i = 0; i < settings->node_count; i++) {
        struct opinion opinion;
        if (consult(redis, &settings->nodes[i], seconds, &opinion, err)) {
            reached = redis->answered = true;
            if (opinion.epoch > best.epoch)
                best = opinion;
        } else if (err->kind == ERROR_FAILED) {
            refusal = *err;
        } else if (err->kind != ERROR_OUTAGE) {
            return false;
        }
    }
    if (best.undecided)
        return failure(err, ERROR_OUTAGE, "Sentinel is failing %s over", settings->master);
    *primary = best.primary;
    if (best.epoch >= 0)
        return true;
    if (refusal.kind != ERROR_NONE)
        return failure_from(err, &refusal);
    if (!reached)
        return failure_in(err, "no sentinel can be reached");
    return failure(err, ERROR_FAILED, "no sentinel knows a master named %s",
                   show_quoted(slice_of(settings->master)).text);
}

bool sentinel_locate(struct redis *redis, struct address *primary, struct error *err) {
    const double timeout = redis->settings->timeout, started = clock_now();
    if (poll_sentinels(redis, fmin(timeout, ASK_SECONDS), primary, err))
        return true;
    if (err->kind != ERROR_OUTAGE || timeout <= ASK_SECONDS || clock_now() - started < ASK_SECONDS)
        return false;
    log_line(LOG_DEBUG, "%s; asking again, with all of redis.timeout", err->message);
    *err = (struct error){0};
    return poll_sentinels(redis, retry_attempt_end(&redis->retry, timeout) - clock_now(), primary,
                          err);
}
