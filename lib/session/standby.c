#include "session/standby.h"

#include "postgres/catalog.h"

bool standby_open(struct standby *standby, struct session *session, struct error *err) {
    *standby = (struct standby){session, .primary_settings = session->pg_settings};
    standby->primary_settings.connections = 1;
    if (!pg_is_standby(session->pg, &standby->is_standby, err))
        return false;
    session->has_met_primary |= !standby->is_standby;
    /* One address may lead to the primary now and a standby later, so always use primary_url. */
    if (!standby->is_standby && session->plan->postgres.primary_url.text == NULL)
        return true;
    if (!setting_get(&session->plan->postgres.primary_url, &standby->primary_settings.url, err))
        return false;
    if (standby->primary_settings.url == NULL)
        return true;
    standby->primary = postgres_open(&standby->primary_settings, &session->loop, err);
    return standby->primary != NULL && pg_check_primary(session->pg, standby->primary, err);
}

/* A job that had the primary meets a standby only in a failover, which ends with a promotion. */
static bool await_promotion(struct standby *standby, struct error *err) {
    struct session *session = standby->session;
    struct retry retry = {.timeout = session->pg_settings.retry_timeout};
    while (standby->is_standby && session->has_met_primary) {
        error_set(err, ERROR_OUTAGE, "PostgreSQL is now a standby");
        if (!retry_again(&retry, &session->loop, err))
            return err->kind == ERROR_TIMEOUT && recovered(err);
        postgres_reconnect(session->pg);
        if (!pg_is_standby(session->pg, &standby->is_standby, err))
            return false;
    }
    return true;
}

bool standby_check(struct standby *standby, struct error *err) {
    if (standby->primary != NULL)
        return true;
    if (!await_promotion(standby, err))
        return false;
    if (!standby->is_standby)
        return true;
    error_set(
        err, ERROR_BLOCKED,
        "PostgreSQL is a standby, so its rows may be older than what the application has cached");
    return failure_hint(err, "set postgres.primary_url, or write: {recheck_delay: DURATION} with a "
                             "time above the standby's longest lag");
}

void standby_close(struct standby *standby) {
    postgres_close(standby->primary);
    standby->primary = NULL;
}

bool standby_await_replay(struct standby *standby, double delay, struct error *err) {
    struct session *session = standby->session;
    if (standby->primary != NULL)
        return pg_await_replay(session->pg, standby->primary, &session->loop,
                               session->plan->retry.timeout, err);
    return !standby->is_standby || loop_sleep(&session->loop, delay, err);
}
