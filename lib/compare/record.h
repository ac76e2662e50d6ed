/* The record: what earlier runs wrote under one key template, so that the comparison can tell their
 * keys from the application's. It is one small key in Redis, with a TTL.
 *
 * It has an entry for each version of a tier that wrote there, with the shape of its values and
 * whether it was proved. An entry is saved before the first key that it covers, so it holds even
 * for a job that is killed. An unsharded job that ends well adds fingerprints of its first keys
 * and of a few from all over, which tell the two writers apart where the shape cannot.
 *
 * A Redis that refuses or loses the record stops no job: its keys then count as the application's.
 */
#pragma once

#include "compare/sampler.h"
#include "source/source.h"
#include "store/store.h"

enum { RECORD_ENTRIES = 12, RECORD_PRINTS = 256, RECORD_SPREAD = 32 };
enum { HASH_NAME_WORDS = 8, LONGEST_SPREAD_NAME = 127 };

/* What all values of one writer have in common. A hash of 0 stands for any. */
struct value_shape {
    uint64_t type, format; /* an enum stored_type, and an enum value_format */
    uint64_t fields;       /* their names and order, and how the format spells them */
    uint64_t kinds; /* what one value had, and a NULL changes: the types, or a hash's names */
};

enum { FLAG_PROVED = 1, FLAG_ENDLESS = 2 /* some of its keys have no TTL */ };

struct record_entry {
    uint64_t owner;      /* the plan's and the tier's name, and the params */
    uint64_t definition; /* all that decides which value a key gets */
    uint64_t list;       /* the settings of hot_keys */
    struct value_shape shape;
    uint64_t marker; /* the digest of missing.value, or 0 */
    uint64_t until;  /* the Unix second by which its keys have expired */
    uint64_t flags;
    uint64_t
        hash_names[HASH_NAME_WORDS]; /* a Bloom filter of the fields that its hashes can have */
};

/* A fingerprint with its key's name, since no sample would come upon that key by itself. */
struct spread_key {
    uint64_t print;
    char name[LONGEST_SPREAD_NAME + 1]; /* empty if it is too long, or private */
};

/* Zero is an empty record. */
struct run_record {
    uint64_t form;                               /* template_form of the template */
    struct record_entry entries[RECORD_ENTRIES]; /* the newest first */
    size_t entry_count;
    uint64_t prints[2 * RECORD_PRINTS]; /* a hash table; each is of a name and its value */
    size_t print_count;
    struct spread_key spread[RECORD_SPREAD]; /* those whose names hash lowest, in that order */
    size_t spread_count;
    bool is_open; /* the job is writing, so Redis has the record without fingerprints */
};

/* One of the job's tiers. */
struct recorded_tier {
    struct run_record *record; /* shared by tiers with one template; NULL for a copy tier */
    struct record_entry entry; /* its own, as far as it is known */
    uint64_t columns_hash;     /* of the source that was compared */
    bool has_shape, is_unsaved;
    uint64_t saved_until, last_expiry;
};

/* Reads the record of this form from the sampler's database. */
bool record_read_sampled(struct run_record *record, uint64_t form, struct sampler *sampler,
                         struct error *err);
/* Reads that of `record->form` from the job's own Redis, if it has one. */
bool record_read_own(struct session *session, struct run_record *record, struct error *err);

/* Fills the session's `records`, one for each source, and each result's `was_edited`. A tier whose
 * columns have changed is to be compared again. */
bool records_open(struct session *session, const struct sources *sources, struct error *err);
/* Says what the comparison made of a tier. Without this call it keeps the proof that it had. */
void record_set_proved(struct recorded_tier *tier, bool is_proved);
/* Comes before each write of the tier with this index. It waits only when the record must be saved
 * first. It refuses other columns than were compared. Like records_close, it does nothing in a
 * session without records. */
bool record_note_write(const struct source *source, size_t index, const struct write *write,
                       struct error *err);
/* Comes after the whole plan is written and acknowledged. More writes may follow. */
bool records_close(struct session *session, struct error *err);

bool record_has_proof(const struct run_record *record, uint64_t definition);
/* Whether keys may be left of an earlier run that has these flags. */
bool record_has_keys(const struct run_record *record, uint64_t flags, double now);

/* Whether the record has a fingerprint for the key's name, and if so, whether it is of this value.
 */
enum print_match { PRINT_NONE, PRINT_SAME, PRINT_OTHER };
enum print_match record_match_print(const struct run_record *record,
                                    const struct cached_key *cached);

/* fingerprint.c */

/* All that is known of a tier before its first value. */
struct record_entry record_entry_of(const struct source *source);
struct value_shape shape_of(const struct stored_value *stored, struct arena *arena);
/* Whether the entry's tier could have written `stored`, which has that shape. */
bool entry_has_shape(const struct record_entry *entry, const struct value_shape *shape,
                     const struct stored_value *stored);

/* author.c */

enum author {
    AUTHOR_APPLICATION, /* or a proved version of the tier, whose keys are as good */
    AUTHOR_THIS_TIER,   /* as it is now */
    AUTHOR_OTHER_RUN,   /* a version that was never proved, or another tier of this job */
};

/* Who wrote a key. `definition` is that of the source's tier, or 0 where that tier cannot be the
 * one. `could_be_own` says whether the tier could have made the value from some row. */
enum author record_author(const struct run_record *record, const struct cached_key *cached,
                          const struct source *source, uint64_t definition, bool could_be_own,
                          struct arena *arena);
/* Without its row: whether a key that was read is just like one that a run wrote. */
bool record_has_like(const struct run_record *record, const struct cached_key *cached,
                     struct arena *arena);
