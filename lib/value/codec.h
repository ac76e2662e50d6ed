/* From a datum to the bytes that an application's cache library reads, and back. A format writes
 * the datum, value.compress packs that, and the framework puts its own marks around it. */
#pragma once

#include "value/datum.h"
#include "value/rule.h"

/* Which drivers' types go with a rule's framework and format. */
/* The formats that can hold these types under the rule's framework: ONE_OF each. */
unsigned value_formats_for(const struct value_rule *rule, enum driver_id types);
/* value.types where the plan leaves it out. */
enum driver_id value_default_types(const struct value_rule *rule);

/* One value.format. */
struct codec {
    enum stored_type type;
    datum_writer *write; /* NULL where Redis gets the cells as they are: column, hash, list, ... */
    item_reader *read;
    enum driver_id types; /* unless the plan or its framework names others */
    bool carries_class;
};

/* A time of expiry inside the value, which the library goes by whatever the key's TTL says. The
 * framework's `write` leaves it out, and the store adds it once the TTL is chosen. */
struct own_stamp {
    bool (*is_entry)(struct slice bytes); /* the calls below take only such bytes */
    struct slice (*add)(struct slice entry, int64_t at_ms, struct buffer *scratch);
    struct slice (*drop)(struct slice entry, struct buffer *scratch);
    double (*read_ms)(struct slice entry); /* NAN if it has none */
};

/* A call of the library that keeps each value's Unix time in a second key, and takes a value
 * without that key for a miss. */
struct time_keys {
    const char *call;
    const char *mark;   /* what the second key has between the prefix and the application's key */
    const char *column; /* a name for the time, in a plan */
};

/* Several frameworks may read one value, so those with the stronger evidence are asked first. */
enum evidence_strength {
    EVIDENCE_USUAL,  /* the form of the key, together with the format */
    EVIDENCE_STRONG, /* a mark that only this library puts on a value */
    EVIDENCE_WEAK,   /* it counts only if no format reads the value without a framework */
};

struct inquiry;

/* One value of `cache`. */
struct framework {
    /* Adds what the library puts before the application's key. Fails with ERROR_PLAN if the rule
     * lacks something that it needs, or sets something that it has no use for. */
    bool (*add_prefix)(const struct cache_rule *rule, struct buffer *out, struct error *err);
    enum value_format format;             /* its own */
    enum driver_id types;                 /* those of its usual driver */
    unsigned other_formats, compressions; /* that it can be set up to read: ONE_OF each */
    unsigned always_reads;                /* the compressions that it reads whichever it writes */
    const char *refused_in_keys;          /* characters, or NULL */
    /* That it leaves as it is, in bytes. NULL if it shortens none. */
    size_t (*longest_key)(const struct cache_rule *rule);
    unsigned database;  /* the Redis database that it uses unless told otherwise */
    bool fits_types;    /* its `write` holds its driver's types in each of its formats */
    bool carries_class; /* even in a format that by itself does not */
    bool in_data_field; /* Redis holds the value as STORED_DATA_FIELD */
    bool takes_logical_expiry;
    bool reads_php_beside_igbinary;
    bool keys_hide_version;            /* cache.version shows in no key */
    const struct own_stamp *stamp;     /* or NULL */
    const struct time_keys *time_keys; /* or NULL */
    /* One that plans often lack, so keys are also sought under it; or NULL. */
    const char *likely_prefix;
    const char *model_fields; /* with spaces between: each marks an instance of its ORM; or NULL */
    /* May be NULL. Whether this library wrote the value; see recognition.h. */
    bool (*recognise)(const struct inquiry *inquiry);
    enum evidence_strength evidence;
    /* May be NULL. Fails with ERROR_PLAN if keys cannot begin so; `start` includes the prefix. */
    bool (*check_key)(const struct cache_rule *rule, struct slice start, struct error *err);
    /* May be NULL. Adds a line for each setting that works but may not do what the user expects.
     * `marker` is what is stored for a missing row. */
    void (*add_warnings)(const struct cache_rule *rule, const char *key, struct slice marker,
                         struct buffer *lines);
    /* May be NULL. Whether the application gave the value a version, to tell later if it is old. */
    bool (*has_version)(struct slice stored, struct arena *arena);
    /* May be NULL. Whether the value carries an expiry that the library enforces. */
    bool (*has_expiry)(struct slice stored, struct arena *arena);
    /* May be NULL. Fails with ERROR_PLAN for any other setting that cannot work. */
    bool (*check)(const struct value_rule *rule, struct error *err);
    /* NULL where these would be codec_write and codec_read. */
    void (*write)(const struct value_rule *rule, const struct datum *datum, struct buffer *out,
                  struct error *why);
    bool (*read)(const struct value_rule *rule, struct slice stored, struct arena *arena,
                 struct datum *out);
};

extern const struct codec codecs[FORMAT_COUNT];
extern const struct framework *const frameworks[]; /* ends with NULL */

/* The format and the compression alone. Reading takes any compression or none, as libraries
 * compress only large values, and is false if bytes are left over. */
void codec_write(const struct value_rule *rule, const struct datum *datum, struct buffer *out,
                 struct error *why);
bool codec_read(const struct value_rule *rule, struct slice bytes, struct arena *arena,
                struct datum *out);

/* MessagePack, where a time is the standard timestamp extension. The first writer gives an integer
 * the fewest bytes. The second gives it its `bits`, from which Go chooses between int16, int32 and
 * int64. Any other extension is read as a list of its bytes, of a class such as ext5. */
datum_writer msgpack_write, msgpack_write_with_widths;
item_reader msgpack_read;

/* As codec_write and codec_read, with the framework's marks: the whole of what Redis holds. */
bool value_write(const struct value_rule *rule, const struct datum *datum, struct buffer *out,
                 struct error *why);
bool value_read(const struct value_rule *rule, struct slice stored, struct arena *arena,
                struct datum *out);

/* Why an application that wrote `stored` could not use `planned`, though the two decode alike, or
 * NULL. No setting mends it, so it also sets `hint`. Compression is not looked at. */
const char *value_misreading(const struct value_rule *rule, struct slice stored,
                             struct slice planned, const char **hint, struct arena *arena);
