/* Logs in and sets up a new connection. */
#include "base/files.h"
#include "protocol/resp.h"
#include "redis/client.h"

bool node_failure(const struct redis_node *node, struct error *err) {
    if (err->kind == ERROR_OUTAGE || err->kind == ERROR_FAILED)
        error_prefix(err, "Redis at %s", address_show(&node->address).text);
    return false;
}

/* Fails for the errors that no caller can live with. */

static reply *call_at_login(struct redis *redis, struct link *link, struct words command,
                            struct error *err) {
    reply *answer = link_call(link, command, err);
    redis->answered |= answer != NULL;
    if (reply_is_transient(answer)) {
        error_set(err, ERROR_OUTAGE, "%s", reply_text(answer).data);
    } else if (reply_has_code(answer, "NOAUTH")) {
        error_set(err, ERROR_FAILED, "it requires a password, and none was given");
    } else if (reply_has_code(answer, "DENIED")) {
        error_set(err, ERROR_FAILED, "it is in protected mode, and takes no remote clients");
    } else {
        return answer;
    }
    reply_free(answer);
    return NULL;
}

static bool authenticate(struct redis *redis, struct link *link, struct credentials credentials,
                         struct error *err) {
    if (credentials.user.data == NULL && credentials.password.data == NULL)
        return true;
    SCOPED_REPLY *answer =
        call_at_login(redis, link,
                      credentials.user.data != NULL
                          ? WORDS(LITERAL("AUTH"), credentials.user, credentials.password)
                          : WORDS(LITERAL("AUTH"), credentials.password),
                      err);
    if (!reply_is_error(answer))
        return answer != NULL;
    /* The reply is not quoted: "unknown command" would repeat the password. */
    return failure(err, ERROR_FAILED,
                   strstr(reply_text(answer).data, "without any password") != NULL
                       ? "a password was given, but the server has none"
                       : "authentication failed: wrong user or password (WRONGPASS)");
}

bool link_login(struct redis *redis, struct link *link, const struct address *address,
                struct credentials credentials, double until, struct error *err) {
    if (link_open(link, address, redis->tls, redis->settings->tls.server_name, redis->loop, until,
                  err) &&
        authenticate(redis, link, credentials, err))
        return true;
    link_close(link);
    return false;
}

bool node_login(const struct redis_node *node, struct link *link, double until, struct error *err) {
    const struct redis_settings *settings = node->redis->settings;
    struct credentials credentials = {settings->url.user, settings->url.password};
    SCOPED(buffer) password = {0};
    if (settings->password_file != NULL) {
        if (!password_read(settings->password_file, &password, err)) {
            err->kind = ERROR_OUTAGE; /* it was there at the start, so it is being replaced */
            return false;
        }
        credentials.password = buffer_slice(&password);
    }
    return link_login(node->redis, link, &node->address, credentials, until, err);
}

/* An error reply is no failure. */
static bool tell(struct redis *redis, struct link *link, struct words command, struct error *err) {
    SCOPED_REPLY *answer = call_at_login(redis, link, command, err);
    return answer != NULL;
}

/* Without INFO, the only way to tell a cluster is to ask it for its slots. */
static bool identify(struct redis *redis, struct link *link, struct info *info, struct error *err) {
    SCOPED_REPLY *answer = call_at_login(redis, link, WORDS(LITERAL("INFO")), err);
    if (answer == NULL)
        return false;
    redis->has_info = !reply_is_error(answer);
    info_parse(info, reply_text(answer));
    if (strstr(reply_text(answer).data, "_mode:sentinel") != NULL) {
        error_set(err, ERROR_FAILED, "it is a sentinel, and holds no keys");
        return failure_hint(err, "name it in the plan's redis.sentinel.nodes");
    }
    if (!isnan(info->cluster_enabled) || redis->owners != NULL ||
        redis->settings->sentinel.master != NULL)
        return true;
    SCOPED_REPLY *slots =
        call_at_login(redis, link, WORDS(LITERAL("CLUSTER"), LITERAL("SLOTS")), err);
    info->cluster_enabled = reply_count(slots) > 0;
    return slots != NULL;
}

static bool set_up_connection(struct redis *redis, struct link *link, struct info *info,
                              struct error *err) {
    const struct redis_settings *settings = redis->settings;
    if (settings->url.database != 0) {
        const struct shown number = show("%u", (unsigned)settings->url.database);
        SCOPED_REPLY *answer =
            call_at_login(redis, link, WORDS(LITERAL("SELECT"), slice_of(number.text)), err);
        if (answer == NULL || reply_is_error(answer))
            return answer != NULL && failure(err, ERROR_FAILED, "SELECT %s failed: %s", number.text,
                                             reply_text(answer).data);
    }
    if (settings->proxy)
        return tell(redis, link, WORDS(LITERAL("PING")), err);
    /* Never CLIENT NO-TOUCH, though it would keep our writes from making keys look hot: a client
     * that has it crashes Redis 8.0.2 by writing to a slot that is being migrated. */
    if (tell(redis, link, WORDS(LITERAL("CLIENT"), LITERAL("SETNAME"), LITERAL("preheat")), err) &&
        identify(redis, link, info, err))
        return true;
    if (err->kind == ERROR_OUTAGE && !redis->answered && clock_now() < link->until)
        error_hint(err, "a server with TLS takes rediss://, and a proxy needs redis.proxy: true");
    return false;
}

bool node_connect(struct redis_node *node, struct info *info, struct error *err) {
    struct redis *redis = node->redis;
    const double until = retry_attempt_end(&redis->retry, redis->settings->timeout);
    struct link link = {0}; /* the node's watcher must not see these replies */
    info_parse(info, LITERAL(""));
    if (!node_login(node, &link, until, err) || !set_up_connection(redis, &link, info, err)) {
        link_close(&link);
        return node_failure(node, err);
    }
    if (!isnan(info->time_usec) && node->number == 0)
        redis->clock_offset = info->time_usec / 1e6 - clock_unix();
    const bool may_have_restarted =
        info->run_id[0] != '\0' ? strcmp(info->run_id, node->run_id) != 0 : node->dropped_work;
    redis->servers_met += may_have_restarted;
    redis->losses += node->holds_writes && may_have_restarted;
    node->holds_writes &= !may_have_restarted;
    memcpy(node->run_id, info->run_id, sizeof node->run_id);
    node->free_memory = info_free_memory(info);
    node->dropped_work = false;
    node->heard_at = clock_now();
    node->link = link;
    return true;
}

reply *node_ask(struct redis_node *node, struct words command, double seconds, struct error *err) {
    const double until = clock_now() + seconds;
    struct link link = node->side; /* borrowed, since a reconnect may run during the wait */
    node->side = (struct link){0};
    link.until = until;
    const bool was_open = link_is_open(&link);
    reply *answer =
        was_open || node_login(node, &link, until, err) ? link_call(&link, command, err) : NULL;
    if (answer != NULL) {
        link_close(&node->side);
        node->side = link;
        return answer;
    }
    link_close(&link);
    if (was_open && err->kind == ERROR_OUTAGE && clock_now() < until) /* it was closed while idle */
        return node_ask(node, command, until - clock_now(), err);
    node_failure(node, err);
    return NULL;
}

bool redis_subscribe(struct redis *redis, struct slice channel, struct link *link,
                     struct error *err) {
    const double until = clock_now() + redis->settings->timeout;
    if (!node_login(redis_owner(redis, channel), link, until, err))
        return false;
    SCOPED_REPLY *answer = link_call(link, WORDS(LITERAL("SUBSCRIBE"), channel), err);
    return answer != NULL &&
           (!reply_is_error(answer) ||
            failure(err, ERROR_FAILED, "SUBSCRIBE failed: %s", reply_text(answer).data));
}
