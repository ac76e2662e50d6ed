/* Runs pickle's stack machine over datums. An item is copied when it enters a container, by which
 * time Python has written all of it, so the result cannot contain itself. */
#include "base/clock.h"
#include "base/text.h"
#include "value/big_integer.h"
#include "value/civil_time.h"
#include "value/datum.h"
#include "value/formats/pickle.h"

#include <ctype.h>

/* What the calls in a pickle stand for. They are recognised by name, and none is made. Each
 * function is false for input that makes no sense, and past the bounds of the decoder. */

enum { DATE_BYTES = 4, CLOCK_BYTES = 6, UUID_BYTES = 16, UUID_DIGITS = 39, FOLD = 0x80 };
enum { SECONDS_A_DAY = 86400, LONGEST_ZONE = 64 };
/* What looking up a zone counts for against the bound on items. */
enum { ZONE_COST = 64 };

#define IS(slice, name) slice_equal(slice, LITERAL(name))

/* The memo lets a few bytes ask for the same work many times, so work counts as items do. */
static bool charge(struct decoder *decoder, size_t bytes) {
    return decoder_charge(decoder, bytes / (DECODE_MAX_BYTES / DECODE_MAX_ITEMS));
}

/* "module.name" */
static bool pickle_join_names(struct decoder *decoder, struct slice owner, struct slice name,
                              struct slice *joined) {
    const size_t length = owner.length + 1 + name.length;
    if (owner.length == 0 || name.length == 0 || !charge(decoder, length))
        return false;
    char *text = arena_allocate(decoder->arena, length, 1);
    memcpy(text, owner.data, owner.length);
    text[owner.length] = '.';
    memcpy(text + owner.length + 1, name.data, name.length);
    *joined = (struct slice){text, length};
    return true;
}

/* NULL unless the list has an item of that kind there. */
static const struct datum *item_at(const struct datum *list, size_t index, enum datum_kind kind) {
    return list != NULL && index < list->count && list->items[index].kind == kind
               ? &list->items[index]
               : NULL;
}

static bool make_interval(const struct datum *arguments, struct datum *out) {
    int64_t parts[3] = {0}; /* days, seconds and microseconds */
    for (size_t i = 0; i < arguments->count; i++)
        if (i >= LENGTH(parts) ||
            !datum_is_within(item_at(arguments, i, DATUM_INTEGER), PICKLE_MAX_DAYS, &parts[i]))
            return false;
    *out = (struct datum){DATUM_INTERVAL, .micros = parts[1] * MICROS_A_SECOND + parts[2],
                          .days = (int32_t)parts[0]};
    return true;
}

/* Where clocks change, `is_repeat` chooses the offset after the change, as Python's fold does. */
static bool look_up_offset(struct decoder *decoder, struct slice key, int64_t wall, bool is_repeat,
                           int64_t *offset) {
    if (IS(key, "UTC") || IS(key, "Etc/UTC"))
        return true;
    /* Without a dot, the name cannot lead out of the system's directory of zones. */
    const struct shown name = show("%.*s", (int)MIN(key.length, LONGEST_ZONE), key.data);
    if (!decoder_charge(decoder, ZONE_COST) || strchr(name.text, '.') != NULL ||
        !timezone_check(name.text, &(struct error){0}))
        return false;
    const int64_t reach = is_repeat ? SECONDS_A_DAY : -SECONDS_A_DAY,
                  chosen = timezone_offset(name.text, wall + reach),
                  found = timezone_offset(name.text, wall - chosen);
    *offset = found != chosen && timezone_offset(name.text, wall - found) == found ? found : chosen;
    return true;
}

/* Seconds east of UTC. False for a tzinfo of an unknown class or an unknown zone. */
static bool find_offset(struct decoder *decoder, const struct datum *zone, int64_t wall_micros,
                        bool is_repeat, int64_t *offset) {
    const struct datum *arguments = item_at(zone, 1, DATUM_LIST); /* its first field */
    const struct datum *span = item_at(arguments, 0, DATUM_INTERVAL),
                       *name = item_at(arguments, 0, DATUM_TEXT);
    *offset = 0;
    if (IS(zone->text, "pytz._UTC") || IS(zone->text, "dateutil.tz.tz.tzutc"))
        return true;
    if (IS(zone->text, "pytz._p") &&
        datum_is_within(item_at(arguments, 1, DATUM_INTEGER), SECONDS_A_DAY, offset))
        return true;
    if (IS(zone->text, "pytz._p") || IS(zone->text, "zoneinfo.ZoneInfo._unpickle") ||
        IS(zone->text, "backports.zoneinfo.ZoneInfo._unpickle"))
        return name != NULL &&
               look_up_offset(decoder, name->text, floor_divide(wall_micros, MICROS_A_SECOND),
                              is_repeat, offset);
    if (!IS(zone->text, "datetime.timezone") && !IS(zone->text, "pytz.FixedOffset") &&
        !IS(zone->text, "psycopg2.tz.FixedOffsetTimezone"))
        return false;
    if (span != NULL)
        *offset = (int64_t)span->days * SECONDS_A_DAY + span->micros / MICROS_A_SECOND;
    else if (datum_is_within(item_at(arguments, 0, DATUM_INTEGER), SECONDS_A_DAY, offset))
        *offset *= 60;
    else
        return false;
    return llabs(*offset) < SECONDS_A_DAY;
}

/* False also for a time of day with a zone, which no kind of datum holds. */
static bool make_moment(struct decoder *decoder, enum datum_kind kind,
                        const struct datum *arguments, struct datum *out) {
    unsigned char packed[DATE_BYTES + CLOCK_BYTES] = {1970 / 256, 1970 % 256, 1, 1};
    const size_t start = kind == DATUM_TIME ? DATE_BYTES : 0,
                 end = kind == DATUM_DATE ? DATE_BYTES : sizeof packed;
    const struct datum *bytes = item_at(arguments, 0, DATUM_BYTES),
                       *zone = item_at(arguments, 1, DATUM_MAP);
    if (bytes == NULL || bytes->text.length != end - start)
        return false;
    memcpy(packed + start, bytes->text.data, end - start);
    const struct civil_time time = {.year = packed[0] << 8 | packed[1],
                                    .month = packed[2] & ~FOLD,
                                    .day = packed[3],
                                    .hour = packed[4] & ~FOLD,
                                    .minute = packed[5],
                                    .second = packed[6],
                                    .micro = packed[7] << 16 | packed[8] << 8 | packed[9]};
    *out = (struct datum){kind, .micros = civil_to_micros(time)};
    int64_t offset;
    if (zone == NULL)
        return true;
    if (kind != DATUM_TIMESTAMP ||
        !find_offset(decoder, zone, out->micros, (packed[2] & FOLD) != 0, &offset))
        return false;
    *out = (struct datum){DATUM_INSTANT, .micros = out->micros - offset * MICROS_A_SECOND,
                          .offset = (int32_t)offset};
    return true;
}

/* Protocol 2 has no bytes, and spells them as text with one character for each. */
static bool make_bytes(struct decoder *decoder, const struct datum *arguments, struct datum *out) {
    *out = (struct datum){DATUM_BYTES, .text = LITERAL("")};
    if (item_at(arguments, 0, DATUM_BYTES) != NULL)
        out->text = arguments->items[0].text;
    if (item_at(arguments, 0, DATUM_TEXT) == NULL)
        return arguments->count == 0 || arguments->items[0].kind == DATUM_BYTES;
    const struct slice text = arguments->items[0].text;
    if (!charge(decoder, text.length))
        return false;
    char *bytes = arena_allocate(decoder->arena, text.length + 1, 1);
    out->text.data = bytes;
    for (size_t at = 0; at < text.length; at++) {
        unsigned byte = (unsigned char)text.data[at];
        if (byte > INT8_MAX && ++at < text.length)
            byte = byte << 6 | (text.data[at] & 0x3f);
        bytes[out->text.length++] = (char)byte;
    }
    return true;
}

static bool append_items(struct decoder *decoder, struct datum *container, struct datum from) {
    for (size_t i = 0; i < from.count && !decoder->has_failed; i++)
        decoder_append(decoder, container, from.items[i]);
    return !decoder->has_failed;
}

static bool join_pair(struct decoder *decoder, const struct datum *pair, enum datum_kind first,
                      struct slice *joined) {
    return item_at(pair, 0, first) != NULL && item_at(pair, 1, DATUM_TEXT) != NULL &&
           pickle_join_names(decoder, pair->items[0].text, pair->items[1].text, joined);
}

static bool make_known(struct decoder *decoder, struct slice name, const struct datum *arguments,
                       struct datum *out) {
    const struct datum *list = item_at(arguments, 0, DATUM_LIST);
    if (IS(name, "decimal.Decimal") && item_at(arguments, 0, DATUM_TEXT) != NULL) {
        *out = decoder_decimal(decoder, arguments->items[0].text);
        return true;
    }
    if (IS(name, "datetime.datetime"))
        return make_moment(decoder, DATUM_TIMESTAMP, arguments, out);
    if (IS(name, "datetime.date"))
        return make_moment(decoder, DATUM_DATE, arguments, out);
    if (IS(name, "datetime.time"))
        return make_moment(decoder, DATUM_TIME, arguments, out);
    if (IS(name, "datetime.timedelta"))
        return make_interval(arguments, out);
    if (IS(name, "_codecs.encode") || IS(name, "builtins.bytes") || IS(name, "builtins.bytearray"))
        return make_bytes(decoder, arguments, out);
    if (IS(name, "builtins.set") || IS(name, "builtins.frozenset")) {
        *out = (struct datum){DATUM_LIST, .text = slice_from(name, strlen("builtins."))};
        return list != NULL && append_items(decoder, out, *list);
    }
    *out = (struct datum){.kind = DATUM_SYMBOL};
    if (IS(name, "builtins.getattr"))
        return join_pair(decoder, arguments, DATUM_SYMBOL, &out->text);
    out->kind = DATUM_MAP; /* of the class "application.Model" */
    return IS(name, "django.db.models.base.model_unpickle") &&
           join_pair(decoder, list, DATUM_TEXT, &out->text);
}

static bool make_uuid(struct decoder *decoder, const struct datum *state, struct datum *out) {
    const struct datum *integer = datum_get(state, LITERAL("int"));
    if (integer == NULL || integer->kind != DATUM_INTEGER || integer->text.length > UUID_DIGITS)
        return false;
    SCOPED(buffer) number = {0};
    big_integer_add_magnitude(&number, integer->text, HIGHEST_BYTE_FIRST);
    char *bytes = arena_allocate(decoder->arena, UUID_BYTES, 1);
    const bool fits = number.length <= UUID_BYTES;
    if (fits)
        memcpy(bytes + UUID_BYTES - number.length, number.data, number.length);
    *out = (struct datum){DATUM_UUID, .text = {bytes, UUID_BYTES}};
    return fits;
}

/* Adds the fields of `state` to a map. A state that has no fields goes under the name "state". */
static bool pickle_set_state(struct decoder *decoder, struct datum *object, struct datum state) {
    if (object->kind != DATUM_MAP) /* the attributes of a list's subclass are left out */
        return object->kind == DATUM_LIST;
    if (IS(object->text, "uuid.UUID"))
        return state.kind == DATUM_MAP && state.count <= 4 && make_uuid(decoder, &state, object);
    if (state.kind == DATUM_MAP)
        return append_items(decoder, object, state);
    /* A class with __slots__ has a pair: its __dict__ or None, and its slots. */
    if (state.kind == DATUM_LIST && state.count == 2 && state.items[1].kind == DATUM_MAP &&
        (state.items[0].kind == DATUM_MAP || state.items[0].kind == DATUM_NULL))
        return (state.items[0].kind == DATUM_NULL ||
                append_items(decoder, object, state.items[0])) &&
               append_items(decoder, object, state.items[1]);
    decoder_add_field(decoder, object, "state", state);
    return true;
}

enum { FIRST_PROTOCOL = 2, LAST_PROTOCOL = 5, LONGEST_INTEGER = PICKLE_MAX_DIGITS / 2 };

struct references {
    struct datum **at;
    size_t count, capacity;
};

struct machine {
    struct decoder *in;
    struct references stack; /* NULL is a mark */
    struct references memo;
    size_t made;
};

static void refer(struct machine *machine, struct references *to, struct datum *datum) {
    APPEND(to->at, to->count, to->capacity, datum);
    decoder_require(machine->in, to->count <= DECODE_MAX_ITEMS);
}

static void push(struct machine *machine, struct datum datum) {
    struct datum *kept = arena_allocate(machine->in->arena, 1, sizeof datum);
    *kept = datum;
    decoder_require(machine->in, ++machine->made <= DECODE_MAX_ITEMS);
    refer(machine, &machine->stack, kept);
}

/* NULL if the stack is empty or has a mark on top. */
static struct datum *top(const struct machine *machine) {
    return machine->stack.count > 0 ? machine->stack.at[machine->stack.count - 1] : NULL;
}

enum { TO_MARK = 0 };

/* What an opcode does. */
struct pickle_step {
    void (*perform)(struct machine *machine, const struct pickle_step *op);
    size_t width;      /* of the number that follows it */
    size_t count;      /* of the items that it takes from the stack */
    struct datum made; /* what it makes, before that gets its contents */
};

/* Pops `count` items, or all down to the mark. They stay valid until the next push. A failure gives
 * none. */
static struct references pop_items(struct machine *machine, size_t count) {
    struct references *stack = &machine->stack;
    size_t taken = 0;
    for (; (count == TO_MARK || taken < count) && top(machine) != NULL; taken++)
        stack->count--;
    if (!decoder_require(machine->in, count == TO_MARK ? stack->count > 0 : taken == count))
        return (struct references){0};
    const struct references items = {.at = stack->at + stack->count, .count = taken};
    stack->count -= count == TO_MARK;
    return items;
}

static void drop(struct machine *machine, const struct pickle_step *op) {
    pop_items(machine, op->count);
}

static void mark(struct machine *machine, const struct pickle_step *op) {
    (void)op;
    refer(machine, &machine->stack, NULL);
}

static void check_frame(struct machine *machine, const struct pickle_step *op) {
    const uint64_t length = decoder_little_endian(machine->in, op->width);
    decoder_require(machine->in, length <= machine->in->rest.length);
}

static void push_constant(struct machine *machine, const struct pickle_step *op) {
    push(machine, op->made);
}

static void gather(struct machine *machine, const struct pickle_step *op) {
    struct datum list = op->made;
    const struct references items = pop_items(machine, op->count);
    for (size_t i = 0; i < items.count; i++)
        decoder_append(machine->in, &list, *items.at[i]);
    push(machine, list);
}

/* An object of an unknown class proves to be a list when it gets items without names. */
static void fill(struct machine *machine, const struct pickle_step *op) {
    const struct references items = pop_items(machine, op->count);
    const enum datum_kind kind = op->made.kind;
    struct datum *container = top(machine);
    if (container != NULL && container->kind == DATUM_MAP && container->text.length > 0)
        container->kind = kind;
    const bool fits =
        container != NULL && container->kind == kind && (kind != DATUM_MAP || items.count % 2 == 0);
    decoder_require(machine->in, fits);
    for (size_t i = 0; fits && i < items.count; i++)
        decoder_append(machine->in, container, *items.at[i]);
}

static void push_sized(struct machine *machine, const struct pickle_step *op) {
    const uint64_t length = decoder_little_endian(machine->in, op->width);
    push(machine, datum_of(op->made.kind, decoder_take(machine->in, length)));
}

/* Only the form of four bytes has a sign. */
static void push_integer(struct machine *machine, const struct pickle_step *op) {
    const int32_t number = (int32_t)decoder_little_endian(machine->in, op->width);
    push(machine, datum_integer(number, machine->in->arena));
}

static void push_long(struct machine *machine, const struct pickle_step *op) {
    struct decoder *in = machine->in;
    const struct slice bytes = decoder_take(in, decoder_little_endian(in, op->width));
    if (!decoder_require(in, bytes.length <= LONGEST_INTEGER))
        return;
    const bool is_negative = bytes.length > 0 && (signed char)bytes.data[bytes.length - 1] < 0;
    char *size = arena_copy(in->arena, bytes.data, bytes.length);
    if (is_negative)
        big_integer_negate(size, bytes.length);
    const struct slice magnitude = {size, bytes.length};
    push(machine, big_integer_from(magnitude, LOWEST_BYTE_FIRST, is_negative, in->arena));
}

static void push_float(struct machine *machine, const struct pickle_step *op) {
    const double real = datum_float_of_bits(decoder_big_endian(machine->in, op->width), 8).real;
    push(machine, (struct datum){DATUM_FLOAT, .real = real});
}

/* The module and the name are two texts on the stack, or else two lines. */
static void push_name(struct machine *machine, const struct pickle_step *op) {
    struct decoder *in = machine->in;
    const struct references items = op->count > 0 ? pop_items(machine, 2) : (struct references){0};
    struct slice parts[2];
    for (size_t i = 0; i < 2; i++) {
        parts[i] = i < items.count ? items.at[i]->text : slice_split(&in->rest, '\n');
        decoder_require(in, i >= items.count || items.at[i]->kind == DATUM_TEXT);
    }
    if (IS(parts[0], "__builtin__")) /* as protocol 2 calls it */
        parts[0] = LITERAL("builtins");
    struct datum symbol = {.kind = DATUM_SYMBOL};
    decoder_require(in, pickle_join_names(in, parts[0], parts[1], &symbol.text));
    push(machine, symbol);
}

/* Python 3 numbers the memo from 0 on, and Python 2 from 1. */
static void remember(struct machine *machine, const struct pickle_step *op) {
    struct references *memo = &machine->memo;
    const uint64_t index =
        op->width > 0 ? decoder_little_endian(machine->in, op->width) : memo->count;
    if (index == 1 && memo->count == 0)
        refer(machine, memo, NULL);
    decoder_require(machine->in, index == memo->count && top(machine) != NULL);
    refer(machine, memo, top(machine));
}

static void recall(struct machine *machine, const struct pickle_step *op) {
    const uint64_t index = decoder_little_endian(machine->in, op->width);
    struct datum *datum = index < machine->memo.count ? machine->memo.at[index] : NULL;
    decoder_require(machine->in, datum != NULL);
    refer(machine, &machine->stack, datum);
}

/* The stack has what is called, its arguments, and perhaps those that go by name. An unknown class
 * gives a map of that class, with any arguments under the name "args". */
static void call(struct machine *machine, const struct pickle_step *op) {
    struct decoder *in = machine->in;
    const struct references parts = pop_items(machine, op->count);
    if (parts.count < 2 ||
        !decoder_require(in, parts.at[0]->kind == DATUM_SYMBOL && parts.at[1]->kind == DATUM_LIST))
        return;
    struct datum result;
    if (!make_known(in, parts.at[0]->text, parts.at[1], &result)) {
        result = datum_of(DATUM_MAP, parts.at[0]->text);
        if (parts.at[1]->count > 0)
            decoder_add_field(in, &result, "args", *parts.at[1]);
    }
    decoder_require(in, parts.count == 2 || pickle_set_state(in, &result, *parts.at[2]));
    push(machine, result);
}

static void build(struct machine *machine, const struct pickle_step *op) {
    const struct references state = pop_items(machine, op->count);
    decoder_require(machine->in, state.count > 0 && top(machine) != NULL &&
                                     pickle_set_state(machine->in, top(machine), *state.at[0]));
}

#define LIST_OF_CLASS(name) .made = {DATUM_LIST, .text = {(name), sizeof(name) - 1}}

static const struct pickle_step operations[UINT8_MAX + 1] = {
    [OP_FRAME] = {check_frame, .width = 8},
    [OP_MARK] = {.perform = mark},
    [OP_POP] = {drop, .count = 1},
    [OP_POP_MARK] = {drop, .count = TO_MARK},
    [OP_NONE] = {push_constant, .made.kind = DATUM_NULL},
    [OP_NEWTRUE] = {push_constant, .made = {DATUM_BOOLEAN, .truth = true}},
    [OP_NEWFALSE] = {push_constant, .made.kind = DATUM_BOOLEAN},
    [OP_EMPTY_DICT] = {push_constant, .made.kind = DATUM_MAP},
    [OP_EMPTY_LIST] = {push_constant, .made.kind = DATUM_LIST},
    [OP_EMPTY_TUPLE] = {push_constant, LIST_OF_CLASS("tuple")},
    [OP_EMPTY_SET] = {push_constant, LIST_OF_CLASS("set")},
    [OP_BININT1] = {push_integer, .width = 1},
    [OP_BININT2] = {push_integer, .width = 2},
    [OP_BININT] = {push_integer, .width = 4},
    [OP_LONG1] = {push_long, .width = 1},
    [OP_LONG4] = {push_long, .width = 4},
    [OP_BINFLOAT] = {push_float, .width = 8},
    [OP_SHORT_BINUNICODE] = {push_sized, .width = 1, .made.kind = DATUM_TEXT},
    [OP_BINUNICODE] = {push_sized, .width = 4, .made.kind = DATUM_TEXT},
    [OP_BINUNICODE8] = {push_sized, .width = 8, .made.kind = DATUM_TEXT},
    [OP_SHORT_BINBYTES] = {push_sized, .width = 1, .made.kind = DATUM_BYTES},
    [OP_SHORT_BINSTRING] = {push_sized, .width = 1, .made.kind = DATUM_BYTES},
    [OP_BINBYTES] = {push_sized, .width = 4, .made.kind = DATUM_BYTES},
    [OP_BINSTRING] = {push_sized, .width = 4, .made.kind = DATUM_BYTES},
    [OP_BINBYTES8] = {push_sized, .width = 8, .made.kind = DATUM_BYTES},
    [OP_BYTEARRAY8] = {push_sized, .width = 8, .made.kind = DATUM_BYTES},
    [OP_TUPLE1] = {gather, .count = 1, LIST_OF_CLASS("tuple")},
    [OP_TUPLE2] = {gather, .count = 2, LIST_OF_CLASS("tuple")},
    [OP_TUPLE3] = {gather, .count = 3, LIST_OF_CLASS("tuple")},
    [OP_TUPLE] = {gather, .count = TO_MARK, LIST_OF_CLASS("tuple")},
    [OP_FROZENSET] = {gather, .count = TO_MARK, LIST_OF_CLASS("frozenset")},
    [OP_APPEND] = {fill, .count = 1, .made.kind = DATUM_LIST},
    [OP_APPENDS] = {fill, .count = TO_MARK, .made.kind = DATUM_LIST},
    [OP_ADDITEMS] = {fill, .count = TO_MARK, .made.kind = DATUM_LIST},
    [OP_SETITEM] = {fill, .count = 2, .made.kind = DATUM_MAP},
    [OP_SETITEMS] = {fill, .count = TO_MARK, .made.kind = DATUM_MAP},
    [OP_MEMOIZE] = {remember, .width = 0},
    [OP_BINPUT] = {remember, .width = 1},
    [OP_LONG_BINPUT] = {remember, .width = 4},
    [OP_BINGET] = {recall, .width = 1},
    [OP_LONG_BINGET] = {recall, .width = 4},
    [OP_GLOBAL] = {.perform = push_name},
    [OP_STACK_GLOBAL] = {push_name, .count = 2},
    [OP_REDUCE] = {call, .count = 2},
    [OP_NEWOBJ] = {call, .count = 2},
    [OP_NEWOBJ_EX] = {call, .count = 3},
    [OP_BUILD] = {build, .count = 1},
};

struct datum pickle_read(struct decoder *decoder) {
    struct machine machine = {.in = decoder};
    const uint64_t protocol = decoder_big_endian(decoder, 2) - (OP_PROTO << 8);
    decoder_require(decoder, protocol >= FIRST_PROTOCOL && protocol <= LAST_PROTOCOL);
    while (!decoder->has_failed && !slice_accept(&decoder->rest, OP_STOP)) {
        const struct pickle_step *op = &operations[decoder_big_endian(decoder, 1)];
        if (op->perform == NULL)
            decoder_fail(decoder);
        else
            op->perform(&machine, op);
    }
    const struct datum *result = machine.stack.count == 1 ? top(&machine) : NULL;
    free(machine.stack.at);
    free(machine.memo.at);
    return result != NULL ? *result : decoder_fail(decoder);
}
