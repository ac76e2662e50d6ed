#include "commands/drill/client.h"

#include "base/signals.h"
#include "bloom.lua.h"
#include "store/store.h"
#include "write/rebuild_locks.h"

static bool can_call(const struct client *client) {
    return client->error.kind == ERROR_NONE && !client->application->cache_is_down;
}

/* Sends the command that was built. NULL after a failure. */
static reply *call(struct client *client, struct slice key, uint8_t extra_replies) {
    struct error err;
    reply *answer =
        redis_call(client->redis, (struct request){key, .extra_replies = extra_replies}, &err);
    if (answer == NULL)
        client->error = err;
    return answer;
}

enum cached cache_fetch(struct client *client, const struct entry *entry) {
    if (!can_call(client))
        return CACHE_DOWN;
    const struct tier *tier = entry->source->tier;
    const struct slice name = key_copy_name(
        entry->key, tier->copies, random_below(&client->random, tier_copies(tier)), &client->name);
    store_add_read(redis_command(client->redis), tier->value.type, name);
    SCOPED_REPLY *answer = call(client, name, 0);
    struct application *application = client->application;
    application->redis_reads++;
    pthread_mutex_lock(&application->lock);
    ++*number_map_at(&application->reads_by_key, slice_hash(name, 0));
    pthread_mutex_unlock(&application->lock);
    enum cached found = answer == NULL                              ? CACHE_DOWN
                        : store_is_absent(tier->value.type, answer) ? CACHE_MISS
                                                                    : CACHE_FRESH;
    buffer_set(&client->value, reply_text(answer));
    for (size_t i = 0; i < reply_count(answer); i++)
        resp_add(&client->value, reply_text(reply_at(answer, i)));
    if (found == CACHE_FRESH && tier->logical_expiry.enabled &&
        envelope_stamp(tier, reply_text(answer)) <= redis_time(client->redis))
        found = CACHE_STALE;
    return found;
}

void cache_store(struct client *client, const struct entry *entry) {
    const struct tier *tier = entry->source->tier;
    const int64_t ttl = client->application->keys->refill_ttl;
    struct write write = {
        .tier = tier,
        .item = &client->item,
        .through_proxy = client->application->session->redis_settings.proxy,
        .expiry = {ttl, (int64_t)(redis_time(client->redis) * 1000) + ttl * 1000, false}};
    write.string = envelope_wrap(tier, &client->item, &write.expiry, &client->scratch);
    for (size_t copy = 0; copy < tier_copies(tier) && can_call(client); copy++) {
        write.name = key_copy_name(entry->key, tier->copies, copy, &client->name);
        reply_free(call(client, write.name, store_add_write(redis_command(client->redis), &write)));
    }
}

struct slice mutex_name(const struct entry *entry, struct buffer *scratch) {
    buffer_set(scratch, entry->key);
    buffer_add(scratch, LITERAL(":mutex"));
    return buffer_slice(scratch);
}

/* The TTL frees the mutex of a holder that died; the token keeps a slow one from freeing its
 * successor's. */
bool mutex_try(struct client *client, const struct entry *entry) {
    if (!can_call(client))
        return false;
    const struct slice name = mutex_name(entry, &client->name);
    client->token = random_entropy();
    RESP(redis_command(client->redis), LITERAL("SET"), name, DECIMAL(client->token), LITERAL("NX"),
         LITERAL("EX"), LITERAL("10"));
    SCOPED_REPLY *answer = call(client, name, 0);
    return answer != NULL && !reply_is_nil(answer);
}

void mutex_release(struct client *client, const struct entry *entry) {
    if (!can_call(client))
        return;
    const struct slice name = mutex_name(entry, &client->name);
    mutex_add_release(redis_command(client->redis), name, DECIMAL(client->token));
    reply_free(call(client, name, 0));
}

bool bloom_may_hold(struct client *client, const struct entry *entry) {
    const struct drill_keys *keys = client->application->keys;
    if (!can_call(client) || keys->filter == NULL || entry->source != keys->guarded)
        return true;
    EVAL(client->redis, BLOOM_SCRIPT, keys->filter->key, LITERAL("check"), entry_id(entry));
    SCOPED_REPLY *answer = call(client, keys->filter->key, 0);
    client->application->redis_reads++;
    return answer == NULL || reply_number(answer) == 1;
}

void client_sleep(struct client *client, double seconds) {
    struct error err;
    if (client->error.kind == ERROR_NONE && !loop_sleep(&client->loop, seconds, &err))
        client->error = err;
}

enum { LOCAL_ENTRIES = 32 };
/* If an invalidation message is lost, the local copy is stale for at most its TTL. */
static const double LOCAL_TTL = 1, LONGEST_WAIT = 0.05, LAST_QUERY_GRACE = 0.5;

void timings_add(struct timings *timings, double seconds) {
    APPEND(timings->at, timings->count, timings->capacity, seconds);
}

bool application_open(struct application *application, struct session *session,
                      const struct drill_keys *keys, size_t clients, struct error *err) {
    const size_t count = session->pg_settings.connections;
    *application = (struct application){keys, session, .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .redis_settings = session->redis_settings};
    application->redis_settings.retry_timeout = 0;
    application->clients = allocate(clients, sizeof *application->clients);
    application->connections = allocate(count, sizeof *application->connections);
    application->memories = allocate(keys->hot_count, sizeof *application->memories);
    sem_init(&application->query_slots, 0, (unsigned)MAX(count / 2, 1));
    sem_init(&application->free_connections, 0, (unsigned)count);
    while (application->client_count < clients) {
        struct client *client = &application->clients[application->client_count++];
        *client = (struct client){application, .loop.deadline = session->options->deadline};
        if ((client->redis = redis_open(&application->redis_settings, &client->loop, err)) == NULL)
            return false;
    }
    while (application->connection_count < count) {
        struct connection *connection = &application->connections[application->connection_count++];
        struct session *own = &connection->session;
        *own = session_create(session->plan, session->options, &connection->unused, NULL);
        own->row_pacer.rate = own->key_pacer.rate = 0;
        own->pg_settings = session->pg_settings;
        own->pg_settings.connections = 1;
        own->pg_settings.retry_timeout = 0; /* a query that ran twice would be counted once */
        if ((own->pg = postgres_open(&own->pg_settings, &own->loop, err)) == NULL)
            return false;
    }
    return true;
}

void application_close(struct application *application) {
    FOR_EACH (client, application->clients, application->client_count) {
        redis_close(client->redis);
        loop_free(&client->loop);
        buffer_free(&client->value);
        buffer_free(&client->name);
        buffer_free(&client->scratch);
    }
    free(application->clients);
    for (size_t i = 0; i < application->connection_count; i++)
        session_free(&application->connections[i].session);
    for (size_t i = 0; i < application->keys->hot_count; i++)
        buffer_free(&application->memories[i].value);
    free(application->connections);
    free(application->memories);
    free(application->query_times.at);
    free(application->latencies.at);
    number_map_free(&application->reads_by_key);
}

static bool take_within(sem_t *semaphore, double seconds) {
    const double until = clock_now() + seconds;
    return sem_clockwait(semaphore, CLOCK_MONOTONIC,
                         &(struct timespec){(time_t)until, (long)(fmod(until, 1) * 1e9)}) == 0;
}

/* NULL once there is no point in waiting. */
static struct connection *take_connection(struct application *application) {
    while (!take_within(&application->free_connections,
                        fmin(application->ends_at - clock_now(), LONGEST_WAIT)))
        if (clock_now() >= application->ends_at || application->has_failed ||
            signals_received() != 0)
            return NULL;
    pthread_mutex_lock(&application->lock);
    struct connection *connection = application->connections;
    while (connection->is_taken)
        connection++;
    connection->is_taken = true;
    timings_add(&application->query_times, clock_now());
    pthread_mutex_unlock(&application->lock);
    return connection;
}

static bool keep_row(void *context, const struct item *item, struct error *err) {
    (void)err;
    struct client *client = context;
    if (item->earlier_rows == 0) { /* the first row wins */
        buffer_set(&client->value, item->value);
        client->item = (struct item){
            .kind = item->kind, .words = item->words, .value = buffer_slice(&client->value)};
    }
    return true;
}

/* Every client shares the tier's one value.command, and waits for its turn. */
static bool encode_row(struct client *client, const struct entry *entry, struct loop *loop,
                       struct error *err) {
    struct value_command *command = entry->source->command;
    if (command == NULL || client->item.kind != ITEM_VALUE)
        return true;
    struct item row = client->item;
    row.key = entry->key;
    value_command_begin(command, loop, keep_row, client);
    const bool ok = value_command_add(command, &row, err) && value_command_flush(command, err);
    value_command_end(command);
    return ok;
}

enum row database_load(struct client *client, const struct entry *entry) {
    struct application *application = client->application;
    struct connection *connection =
        client->error.kind == ERROR_NONE ? take_connection(application) : NULL;
    if (connection == NULL)
        return ROW_UNKNOWN;
    struct source source = *entry->source;
    source.session = &connection->session;
    source.scratch = (struct buffer){0};
    source.encoder.row_arena = (struct arena){0};
    /* Threads must not share what is noted of clashes. */
    struct clashes clashes = {.forms = source.clashes->forms,
                              .form_count = source.clashes->form_count};
    source.clashes = &clashes;
    source.session->loop.deadline = application->ends_at + LAST_QUERY_GRACE;
    struct lookup *lookup = lookup_open(
        (struct lookup){&source, SESSION_PACERS(source.session), keep_row, .context = client});
    struct error err;
    const bool ok =
        lookup_add(lookup, &(struct item){.key = entry->key, .parts = entry->parts}, &err) &&
        lookup_flush(lookup, &err) && encode_row(client, entry, &source.session->loop, &err);
    lookup_close(lookup);
    clashes_close(&clashes);
    buffer_free(&source.scratch);
    encoder_free(&source.encoder);
    if (!ok && clock_now() < source.session->loop.deadline) /* else the run is simply over */
        client->error = err;

    connection->is_taken = false;
    sem_post(&application->free_connections);
    return !ok || client->item.kind == ITEM_BAD ? ROW_UNKNOWN
           : client->item.kind == ITEM_VALUE    ? ROW_FOUND
                                                : ROW_ABSENT;
}

bool query_slot_take(struct client *client, double wait) {
    return take_within(&client->application->query_slots, wait);
}

void query_slot_return(struct client *client) {
    sem_post(&client->application->query_slots);
}

static struct memory *memory_of(const struct application *application, const struct entry *entry) {
    const size_t index = (size_t)(entry - application->keys->entries);
    return index < application->keys->hot_count ? &application->memories[index] : NULL;
}

static bool recall(struct client *client, const struct entry *entry, bool however_old) {
    const struct memory *memory = memory_of(client->application, entry);
    pthread_mutex_lock(&client->application->lock);
    const bool found =
        memory != NULL && memory->is_known && (however_old || clock_now() < memory->local_until);
    if (found)
        buffer_set(&client->value, buffer_slice(&memory->value));
    pthread_mutex_unlock(&client->application->lock);
    return found;
}

bool local_get(struct client *client, const struct entry *entry) {
    return recall(client, entry, false);
}

bool last_known_get(struct client *client, const struct entry *entry) {
    return recall(client, entry, true);
}

void remember(struct client *client, const struct entry *entry) {
    struct application *application = client->application;
    struct memory *memory = memory_of(application, entry);
    if (memory == NULL)
        return;
    pthread_mutex_lock(&application->lock);
    buffer_set(&memory->value, buffer_slice(&client->value));
    memory->is_known = true;
    memory->local_until =
        memory - application->memories < LOCAL_ENTRIES ? clock_now() + LOCAL_TTL : 0;
    pthread_mutex_unlock(&application->lock);
}

void local_drop(struct application *application, struct slice name) {
    pthread_mutex_lock(&application->lock);
    for (size_t i = 0; i < MIN(application->keys->hot_count, LOCAL_ENTRIES); i++)
        if (slice_equal(name, application->keys->entries[i].key))
            application->memories[i].local_until = 0;
    pthread_mutex_unlock(&application->lock);
}
