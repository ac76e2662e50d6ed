#include "session/standby.h"

#include "postgres/catalog.h"

bool standby_open(struct standby *standby, struct session *session, struct error *err) {
    *standby = (struct standby){session, .primary_settings = session->pg_settings};
    standby->primary_settings.connections = 1;
    if (!pg_is_standby(session->pg, &standby->is_standby, err))
        return false;
    /* One address may lead to the primary now and a standby later, so always use primary_url. */
    if (!standby->is_standby && session->plan->postgres.primary_url.text == NULL)
        return true;
    if (!setting_get(&session->plan->postgres.primary_url, &standby->primary_settings.url, err))
        return false;
    if (standby->primary_settings.url == NULL) {
        session_warn(
            session,
            "PostgreSQL is a standby and there is no postgres.primary_url, so write.recheck is "
            "right only if replay lags by less than write.recheck_delay");
        return true;
    }
    standby->primary = postgres_open(&standby->primary_settings, &session->loop, err);
    return standby->primary != NULL && pg_check_primary(session->pg, standby->primary, err);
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
