/* The record as it lies in Redis, and what a job adds to it while it writes. */
#include "compare/record.h"

#include "value/digest.h"

#include <endian.h>
#include <inttypes.h>

/* In Redis: this mark, the number of entries, the entries, the number of spread keys, those, and
 * the fingerprints. Numbers are 64-bit little-endian words, and a name ends with a zero byte. */
static const uint64_t LAYOUT_MARK = 0x3174616568657270;
enum { WORD = sizeof(uint64_t), ENTRY_WORDS = sizeof(struct record_entry) / WORD };
enum { VALUE_BITS = 24 };
enum { DAY = 86400, PROOF_SECONDS = 7 * DAY, ENDLESS_SECONDS = 30 * DAY, LEAST_MARGIN = 60 };

/* Takes the tier's shape from one of its values. Returns whether that is another than it had. */
static bool take_shape(struct recorded_tier *tier, const struct write *write) {
    SCOPED(arena) arena = {0};
    const struct value_rule *rule = &write->tier->value;
    struct stored_value stored = stored_value_of_item(write->tier, write->item, &arena);
    stored.key = write->name;
    stored.bytes = write->string;
    const struct value_shape before = tier->entry.shape;
    struct value_shape *shape = &tier->entry.shape;
    *shape = shape_of(&stored, &arena);
    const bool fields_vary = rule->column != NULL || rule->command.count > 0;
    /* An empty list shows no fields, so a later value has to. */
    tier->has_shape = fields_vary || rule->rows == ROWS_ONE || shape->fields != 0;
    shape->fields = fields_vary ? 0 : shape->fields;
    return memcmp(&before, shape, sizeof before) != 0;
}

/* Never 0. Its low bits are left for the value's. */
static uint64_t print_of_name(struct slice name) {
    return (slice_hash(name, 0) | 1) << VALUE_BITS;
}

static uint64_t print_of(uint64_t of_name, uint64_t digest) {
    return of_name | digest >> (64 - VALUE_BITS);
}

/* Where the name's fingerprint is, or would go. */
static size_t find_print(const struct run_record *record, uint64_t print) {
    size_t at = (print >> (VALUE_BITS + 1)) % LENGTH(record->prints);
    while (record->prints[at] != 0 && record->prints[at] >> VALUE_BITS != print >> VALUE_BITS)
        at = (at + 1) % LENGTH(record->prints);
    return at;
}

static void put_print(struct run_record *record, uint64_t print) {
    uint64_t *slot = &record->prints[find_print(record, print)];
    record->print_count += *slot == 0;
    *slot = print;
}

/* Where the name is among the spread keys, or would go. It looks from the end, where nearly every
 * name stops. */
static size_t find_spread(const struct run_record *record, uint64_t of_name) {
    size_t at = record->spread_count;
    while (at > 0 && record->spread[at - 1].print >= of_name)
        at--;
    return at;
}

static bool is_spread_at(const struct run_record *record, size_t at, uint64_t of_name) {
    return at < record->spread_count &&
           record->spread[at].print >> VALUE_BITS == of_name >> VALUE_BITS;
}

static void insert_spread(struct run_record *record, size_t at, struct slice name) {
    struct spread_key *key = &record->spread[at];
    SCOPED(arena) arena = {0};
    record->spread_count = MIN(record->spread_count + 1, (size_t)RECORD_SPREAD);
    memmove(key + 1, key, (record->spread_count - 1 - at) * sizeof *key);
    *key = (struct spread_key){0};
    if (name.length <= LONGEST_SPREAD_NAME && slice_equal(key_masked(name, &arena), name))
        memcpy(key->name, name.data, name.length);
}

static struct shown name_of(const struct run_record *record) {
    return show("preheat:record:%016" PRIx64, record->form);
}

static void add_word(struct buffer *out, uint64_t word) {
    word = htole64(word);
    buffer_add(out, (struct slice){(const char *)&word, WORD});
}

/* Anything else under the record's name reads as an empty record. */
static void parse(struct run_record *record, struct slice bytes) {
    struct decoder in = {.rest = bytes};
    *record = (struct run_record){.form = record->form};
    decoder_require(&in, decoder_little_endian(&in, WORD) == LAYOUT_MARK);
    const uint64_t count = decoder_little_endian(&in, WORD);
    for (size_t at = 0; decoder_require(&in, count <= RECORD_ENTRIES) && at < count; at++) {
        uint64_t words[ENTRY_WORDS];
        for (size_t i = 0; i < ENTRY_WORDS; i++)
            words[i] = decoder_little_endian(&in, WORD);
        memcpy(&record->entries[at], words, sizeof words);
    }
    record->entry_count = in.has_failed ? 0 : count;
    const uint64_t spread = decoder_little_endian(&in, WORD);
    while (record->spread_count < MIN(spread, RECORD_SPREAD) && in.rest.length > WORD) {
        struct spread_key *key = &record->spread[record->spread_count++];
        key->print = decoder_little_endian(&in, WORD);
        const struct slice name = slice_split(&in.rest, '\0');
        memcpy(key->name, name.data, MIN(name.length, LONGEST_SPREAD_NAME));
    }
    while (in.rest.length >= WORD && record->print_count < RECORD_PRINTS)
        put_print(record, decoder_little_endian(&in, WORD));
}

/* `counted_by` is the client whose gate must leave the read out, or NULL. */
static bool record_read(struct run_record *record, struct redis *redis, struct redis *counted_by,
                        struct error *err) {
    const struct shown name = name_of(record);
    SCOPED_REPLY *answer = redis_call(
        redis, (struct request){slice_of(name.text), .verb = "GET", .expected_error = ""}, err);
    if (answer == NULL)
        return false;
    if (counted_by != NULL && !reply_is_error(answer))
        redis_note_read(counted_by, !reply_is_nil(answer));
    parse(record, reply_text(answer));
    return true;
}

bool record_read_sampled(struct run_record *record, uint64_t form, struct sampler *sampler,
                         struct error *err) {
    record->form = form;
    sampler->has_failed =
        !sampler_connect(sampler, err) ||
        !record_read(record, sampler->redis,
                     sampler->is_job_server ? sampler->session->redis : NULL, err);
    return !sampler->has_failed;
}

/* Puts the tier's entry first, in place of the one that it had. */
static void put_entry(struct run_record *record, struct record_entry entry, uint64_t now) {
    struct record_entry kept[RECORD_ENTRIES] = {entry};
    size_t count = 1;
    FOR_EACH (old, record->entries, record->entry_count) {
        const bool is_replaced = old->owner == entry.owner && old->definition == entry.definition,
                   matters = old->until >= now || (old->flags & FLAG_PROVED);
        if (!is_replaced && matters && count < RECORD_ENTRIES)
            kept[count++] = *old;
    }
    memcpy(record->entries, kept, sizeof kept);
    record->entry_count = count;
}

static bool save(struct session *session, const struct run_record *record, struct error *err) {
    const uint64_t now = (uint64_t)session_time(session);
    const struct shown name = name_of(record);
    uint64_t until = now;
    SCOPED(buffer) bytes = {0};
    add_word(&bytes, LAYOUT_MARK);
    add_word(&bytes, record->entry_count);
    FOR_EACH (entry, record->entries, record->entry_count) {
        uint64_t words[ENTRY_WORDS];
        memcpy(words, entry, sizeof words);
        for (size_t j = 0; j < ENTRY_WORDS; j++)
            add_word(&bytes, words[j]);
        until = MAX(until, MAX(entry->until, entry->flags & FLAG_PROVED ? now + PROOF_SECONDS : 0));
    }
    add_word(&bytes, record->is_open ? 0 : record->spread_count);
    for (size_t i = 0; i < record->spread_count && !record->is_open; i++) {
        add_word(&bytes, record->spread[i].print);
        buffer_add(&bytes, slice_of(record->spread[i].name));
        buffer_add_char(&bytes, '\0');
    }
    for (size_t i = 0; i < LENGTH(record->prints) && !record->is_open; i++)
        if (record->prints[i] != 0)
            add_word(&bytes, record->prints[i]);
    RESP(redis_command(session->redis), LITERAL("SET"), slice_of(name.text), buffer_slice(&bytes),
         LITERAL("EX"), DECIMAL(until - now + 1));
    return redis_send(session->redis,
                      &(struct request){.key = slice_of(name.text), .expected_error = ""}, err) &&
           redis_drain(session->redis, err);
}

static bool save_tier(struct session *session, struct recorded_tier *tier, uint64_t until,
                      struct error *err) {
    const uint64_t now = (uint64_t)session_time(session);
    tier->entry.until = until;
    /* Shards overwrite each other's record, so each also names the tiers that only others write. */
    for (size_t i = 0; session->options->shard.count > 1 && i < session->result->tier_count; i++) {
        struct record_entry other = session->records[i].entry;
        other.until = MAX(other.until, until);
        if (session->records[i].record == tier->record)
            put_entry(tier->record, other, now);
    }
    put_entry(tier->record, tier->entry, now);
    return save(session, tier->record, err);
}

/* A shard asks silently first, since a miss would count in the other shards' hit rate. */
bool record_read_own(struct session *session, struct run_record *record, struct error *err) {
    const struct shown name = name_of(record);
    bool exists = session->redis != NULL;
    return (!exists || session->options->shard.count == 1 ||
            redis_find_present(session->redis, (struct slice[]){slice_of(name.text)}, 1, &exists,
                               err)) &&
           (!exists || record_read(record, session->redis, session->redis, err));
}

/* Takes over what the record knows of the tier. Returns whether it was edited since it last ran. */
static bool recall(struct recorded_tier *tier) {
    struct record_entry *own = &tier->entry;
    bool was_edited = false;
    for (size_t i = tier->record->entry_count; i-- > 0;) {
        const struct record_entry *entry = &tier->record->entries[i];
        if (entry->owner == own->owner)
            was_edited = entry->definition != own->definition || entry->list != own->list;
        if (entry->definition == own->definition) {
            own->shape = entry->shape;
            own->flags = entry->flags;
            own->until = tier->last_expiry = entry->until;
        }
    }
    return was_edited;
}

bool records_open(struct session *session, const struct sources *sources, struct error *err) {
    if (session->records == NULL)
        session->records =
            arena_allocate(&session->arena, sources->count, sizeof *session->records);
    for (size_t i = 0; i < sources->count; i++) {
        const struct source *source = &sources->at[i];
        struct recorded_tier *tier = &session->records[i];
        struct tier_result *result = &session->result->tiers[i];
        if (!source->tier->can.has_rows ||
            (result->comparison.is_settled && source->columns_hash == tier->columns_hash))
            continue;
        result->comparison.is_settled = false;
        tier->columns_hash = source->columns_hash;
        const uint64_t form = template_form(&source->tier->key);
        FOR_EACH (record, session->records, i)
            if (record->record != NULL && record->record->form == form)
                tier->record = record->record;
        if (tier->record == NULL)
            tier->record = arena_allocate(&session->arena, 1, sizeof *tier->record);
        tier->record->form = form;
        if (!record_read_own(session, tier->record, err))
            return false;
        tier->entry = record_entry_of(source);
        tier->has_shape = false;
        tier->saved_until = 0;
        result->was_edited = recall(tier);
    }
    return true;
}

void record_set_proved(struct recorded_tier *tier, bool is_proved) {
    tier->is_unsaved |= is_proved;
    tier->entry.flags =
        (tier->entry.flags & ~(uint64_t)FLAG_PROVED) | (is_proved ? FLAG_PROVED : 0);
}

/* Under `existing: keep` the write may not happen, so the value is not known. */
static void note_print(struct run_record *record, const struct write *write) {
    const uint64_t of_name = print_of_name(write->name);
    const struct item *item = write->item;
    const size_t at = find_spread(record, of_name);
    const bool is_first =
        record->print_count < RECORD_PRINTS || record->prints[find_print(record, of_name)] != 0;
    if (write->tier->write.existing == EXISTING_KEEP || (!is_first && at == RECORD_SPREAD))
        return;
    const uint64_t print =
        print_of(of_name, digest_value(write->tier->value.type,
                                       item->words > 0 ? item->value : write->string, item->words));
    if (is_first) {
        put_print(record, print);
        return;
    }
    if (!is_spread_at(record, at, of_name))
        insert_spread(record, at, write->name);
    record->spread[at].print = print;
}

bool record_note_write(const struct source *source, size_t index, const struct write *write,
                       struct error *err) {
    struct session *session = source->session;
    struct recorded_tier *tier = session->records != NULL ? &session->records[index] : NULL;
    if (tier == NULL || tier->record == NULL)
        return true;
    if (source->columns_hash != tier->columns_hash)
        return pg_refuse_columns(err);
    if (!tier->record->is_open) {
        memset(tier->record->prints, 0, sizeof tier->record->prints);
        tier->record->print_count = tier->record->spread_count = 0;
    }
    tier->record->is_open = tier->is_unsaved = true;
    note_print(tier->record, write);
    if (!tier->has_shape && write->item->kind == ITEM_VALUE && take_shape(tier, write))
        tier->saved_until = 0;
    const struct logical_rule *logical = &write->tier->logical_expiry;
    const double grace = logical->enabled ? logical->grace : 0;
    const uint64_t expiry = (uint64_t)(write->expiry.at_ms / 1000) + 1 +
                            (isinf(grace) ? ENDLESS_SECONDS : (uint64_t)grace);
    tier->last_expiry = MAX(tier->last_expiry, expiry);
    if (expiry <= tier->saved_until)
        return true;
    tier->entry.flags |= isinf(grace) ? FLAG_ENDLESS : 0;
    /* The margin makes the next save rare, however long the job goes on. */
    tier->saved_until = tier->last_expiry + (uint64_t)MAX(write->expiry.ttl / 4, LEAST_MARGIN);
    return save_tier(session, tier, tier->saved_until, err);
}

bool records_close(struct session *session, struct error *err) {
    for (size_t i = 0; session->records != NULL && i < session->result->tier_count; i++) {
        struct recorded_tier *tier = &session->records[i];
        if (!tier->is_unsaved)
            continue;
        /* Other shards may still be reading or writing, so a shard leaves the record open. */
        const bool is_shard = session->options->shard.count > 1;
        tier->record->is_open = is_shard;
        tier->is_unsaved = false;
        tier->saved_until = 0;
        if (!save_tier(session, tier, is_shard ? tier->entry.until : tier->last_expiry, err))
            return false;
    }
    return true;
}

bool record_has_proof(const struct run_record *record, uint64_t definition) {
    FOR_EACH (entry, record->entries, record->entry_count)
        if (entry->definition == definition)
            return entry->flags & FLAG_PROVED;
    return false;
}

bool record_has_keys(const struct run_record *record, uint64_t flags, double now) {
    FOR_EACH (entry, record->entries, record->entry_count)
        if ((double)entry->until >= now && (entry->flags & flags) == flags)
            return true;
    return false;
}

enum print_match record_match_print(const struct run_record *record,
                                    const struct cached_key *cached) {
    const uint64_t of_name = print_of_name(cached->stored.key);
    const size_t at = find_spread(record, of_name);
    const uint64_t print = is_spread_at(record, at, of_name)
                               ? record->spread[at].print
                               : record->prints[find_print(record, of_name)];
    if (print == 0 || cached->state != CACHED_READ)
        return PRINT_NONE;
    return print == print_of(of_name, stored_digest(&cached->stored)) ? PRINT_SAME : PRINT_OTHER;
}
