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
enum { SECONDS_A_DAY = 86400, LARGEST_SCALE = 16383, LONGEST_ZONE = 64 };
/* What looking up a zone counts for against the bound on items. */
enum { ZONE_COST = 64 };

#define IS(slice, name) slice_equal(slice, LITERAL(name))

/* The memo lets a few bytes ask for the same work many times, so work counts as items do. */
static bool charge(struct decoder *decoder, size_t bytes) {
    decoder->items += bytes / (DECODE_MAX_BYTES / DECODE_MAX_ITEMS);
    return decoder->items <= DECODE_MAX_ITEMS;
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

static bool take_integer(const struct datum *list, size_t index, int64_t most, int64_t *number) {
    const struct datum *integer = item_at(list, index, DATUM_INTEGER);
    return integer != NULL && datum_as_int64(integer, number) && *number >= -most &&
           *number <= most;
}

/* Python spells 0.00000015 as 1.5E-7, and PostgreSQL never does. */
static bool make_decimal(struct decoder *decoder, const struct datum *arguments,
                         struct datum *out) {
    const struct datum *text = item_at(arguments, 0, DATUM_TEXT);
    if (text == NULL || !charge(decoder, text->text.length))
        return false;
    *out = (struct datum){DATUM_DECIMAL, .text = text->text};
    struct slice exponent = text->text;
    struct decoder digits = {.rest = slice_split(&exponent, 'E')};
    const long scale =
        exponent.length > 0 ? strtol(arena_slice(decoder->arena, exponent).data, NULL, 10) : 0;
    if (scale >= 0 || scale < -LARGEST_SCALE)
        return true;
    const bool is_negative = decoder_accept(&digits, LITERAL("-"));
    const struct slice first = slice_split(&digits.rest, '.');
    if (first.length != 1)
        return true;
    out->text =
        slice_of(arena_printf(decoder->arena, "%s0.%0*d%.*s", is_negative ? "-" : "", (int)-scale,
                              first.data[0] - '0', (int)digits.rest.length, digits.rest.data));
    return isdigit((unsigned char)first.data[0]) && charge(decoder, out->text.length);
}

static bool make_interval(const struct datum *arguments, struct datum *out) {
    int64_t parts[3] = {0}; /* days, seconds and microseconds */
    for (size_t i = 0; i < arguments->count; i++)
        if (i >= LENGTH(parts) || !take_integer(arguments, i, PICKLE_MAX_DAYS, &parts[i]))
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
    if ((decoder->items += ZONE_COST) > DECODE_MAX_ITEMS || strchr(name.text, '.') != NULL ||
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
    if (IS(zone->text, "pytz._p") && take_integer(arguments, 1, SECONDS_A_DAY, offset))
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
    else if (take_integer(arguments, 0, SECONDS_A_DAY, offset))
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
    for (size_t i = 0; i < from.count; i++)
        if (!decoder_append(decoder, container, from.items[i]))
            return false;
    return true;
}

static bool join_pair(struct decoder *decoder, const struct datum *pair, enum datum_kind first,
                      struct slice *joined) {
    return item_at(pair, 0, first) != NULL && item_at(pair, 1, DATUM_TEXT) != NULL &&
           pickle_join_names(decoder, pair->items[0].text, pair->items[1].text, joined);
}

static bool make_known(struct decoder *decoder, struct slice name, const struct datum *arguments,
                       struct datum *out) {
    const struct datum *list = item_at(arguments, 0, DATUM_LIST);
    if (IS(name, "decimal.Decimal"))
        return make_decimal(decoder, arguments, out);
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

/* An unknown class gives a map of that class, with any arguments under the name "args". */
static bool pickle_make_object(struct decoder *decoder, struct slice class_name,
                               const struct datum *arguments, struct datum *out) {
    if (make_known(decoder, class_name, arguments, out))
        return true;
    *out = (struct datum){DATUM_MAP, .text = class_name};
    return arguments->count == 0 || decoder_add_field(decoder, out, LITERAL("args"), *arguments);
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
    return decoder_add_field(decoder, object, LITERAL("state"), state);
}

enum { FIRST_PROTOCOL = 2, LAST_PROTOCOL = 5, LONGEST_INTEGER = PICKLE_MAX_DIGITS / 2 };

struct references {
    struct datum **at;
    size_t count, capacity;
};

struct machine {
    struct decoder *decoder;
    struct references stack; /* NULL is a mark */
    struct references memo;
    size_t made;
};

static bool refer(struct references *references, struct datum *datum) {
    references->at =
        grow(references->at, references->count, &references->capacity, sizeof(struct datum *));
    references->at[references->count++] = datum;
    return references->count <= DECODE_MAX_ITEMS;
}

static bool push(struct machine *machine, struct datum datum) {
    struct datum *kept = arena_allocate(machine->decoder->arena, 1, sizeof datum);
    *kept = datum;
    return ++machine->made <= DECODE_MAX_ITEMS && refer(&machine->stack, kept);
}

/* These two give NULL if the stack is empty or has a mark on top. */
static struct datum *top(const struct machine *machine) {
    return machine->stack.count > 0 ? machine->stack.at[machine->stack.count - 1] : NULL;
}

static struct datum *pop(struct machine *machine) {
    return machine->stack.count > 0 ? machine->stack.at[--machine->stack.count] : NULL;
}

enum { TO_MARK = 0 };

/* Pops `count` items, or all down to the mark. They stay valid until the next push. */
static bool pop_items(struct machine *machine, size_t count, struct references *items) {
    struct references *stack = &machine->stack;
    size_t taken = 0;
    for (; (count == TO_MARK || taken < count) && top(machine) != NULL; taken++)
        stack->count--;
    if (count == TO_MARK ? stack->count == 0 : taken < count)
        return false;
    *items = (struct references){.at = stack->at + stack->count, .count = taken};
    stack->count -= count == TO_MARK;
    return true;
}

static bool append_all(struct machine *machine, struct datum *container, struct references items) {
    for (size_t i = 0; i < items.count; i++)
        if (!decoder_append(machine->decoder, container, *items.at[i]))
            return false;
    return true;
}

static bool gather(struct machine *machine, size_t count, const char *class_name) {
    struct datum list = {DATUM_LIST, .text = slice_of(class_name)};
    struct references items;
    return pop_items(machine, count, &items) && append_all(machine, &list, items) &&
           push(machine, list);
}

/* An object of an unknown class proves to be a list when it gets items without names. */
static bool fill(struct machine *machine, size_t count, enum datum_kind kind) {
    struct references items;
    struct datum *container = pop_items(machine, count, &items) ? top(machine) : NULL;
    if (container == NULL || (kind == DATUM_MAP && items.count % 2 != 0))
        return false;
    if (container->kind == DATUM_MAP && container->text.length > 0)
        container->kind = kind;
    return container->kind == kind && append_all(machine, container, items);
}

static bool take_sized(struct decoder *decoder, size_t width, struct slice *bytes) {
    uint64_t length;
    return decoder_take_little_endian(decoder, width, &length) &&
           decoder_take(decoder, length, bytes);
}

static bool push_sized(struct machine *machine, enum datum_kind kind, size_t width) {
    struct datum datum = {.kind = kind};
    return take_sized(machine->decoder, width, &datum.text) && push(machine, datum);
}

/* Only the form of four bytes has a sign. */
static bool push_integer(struct machine *machine, size_t width) {
    uint64_t number;
    return decoder_take_little_endian(machine->decoder, width, &number) &&
           push(machine, datum_integer((int32_t)number, machine->decoder->arena));
}

static bool push_long(struct machine *machine, size_t width) {
    struct slice bytes;
    char size[LONGEST_INTEGER];
    if (!take_sized(machine->decoder, width, &bytes) || bytes.length > sizeof size)
        return false;
    const bool is_negative = bytes.length > 0 && (signed char)bytes.data[bytes.length - 1] < 0;
    memcpy(size, bytes.data, bytes.length);
    if (is_negative)
        big_integer_negate(size, bytes.length);
    return push(machine, big_integer_from((struct slice){size, bytes.length}, LOWEST_BYTE_FIRST,
                                          is_negative, machine->decoder->arena));
}

static bool push_float(struct machine *machine) {
    uint64_t bits;
    struct datum datum = {.kind = DATUM_FLOAT};
    const bool ok = decoder_take_big_endian(machine->decoder, sizeof bits, &bits);
    memcpy(&datum.real, &bits, sizeof bits);
    return ok && push(machine, datum);
}

static bool push_name(struct machine *machine, struct slice module, struct slice name) {
    struct datum symbol = {.kind = DATUM_SYMBOL};
    if (slice_equal(module, LITERAL("__builtin__"))) /* as protocol 2 calls it */
        module = LITERAL("builtins");
    return pickle_join_names(machine->decoder, module, name, &symbol.text) && push(machine, symbol);
}

static bool push_name_from_lines(struct machine *machine) {
    const struct slice module = slice_split(&machine->decoder->rest, '\n');
    return push_name(machine, module, slice_split(&machine->decoder->rest, '\n'));
}

static bool push_name_from_stack(struct machine *machine) {
    struct references parts;
    return pop_items(machine, 2, &parts) && parts.at[0]->kind == DATUM_TEXT &&
           parts.at[1]->kind == DATUM_TEXT &&
           push_name(machine, parts.at[0]->text, parts.at[1]->text);
}

/* Python 3 numbers the memo from 0 on, and Python 2 from 1. */
static bool remember(struct machine *machine, size_t width) {
    uint64_t index = machine->memo.count;
    if (width > 0 && !decoder_take_little_endian(machine->decoder, width, &index))
        return false;
    if (index == 1 && machine->memo.count == 0)
        refer(&machine->memo, NULL);
    return index == machine->memo.count && top(machine) != NULL &&
           refer(&machine->memo, top(machine));
}

static bool recall(struct machine *machine, size_t width) {
    uint64_t index;
    return decoder_take_little_endian(machine->decoder, width, &index) &&
           index < machine->memo.count && machine->memo.at[index] != NULL &&
           refer(&machine->stack, machine->memo.at[index]);
}

/* The stack has what is called, its arguments, and perhaps those that go by name. */
static bool call(struct machine *machine, size_t count) {
    struct references parts;
    struct datum result;
    return pop_items(machine, count, &parts) && parts.at[0]->kind == DATUM_SYMBOL &&
           parts.at[1]->kind == DATUM_LIST &&
           pickle_make_object(machine->decoder, parts.at[0]->text, parts.at[1], &result) &&
           (count == 2 || pickle_set_state(machine->decoder, &result, *parts.at[2])) &&
           push(machine, result);
}

static bool build(struct machine *machine) {
    const struct datum *state = pop(machine);
    return state != NULL && top(machine) != NULL &&
           pickle_set_state(machine->decoder, top(machine), *state);
}

static bool push_scalar(struct machine *machine, enum pickle_opcode opcode) {
    switch (opcode) {
    case OP_NONE:
        return push(machine, (struct datum){0});
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        return push(machine, (struct datum){DATUM_BOOLEAN, .truth = opcode == OP_NEWTRUE});
    case OP_BININT1:
    case OP_BININT2:
    case OP_BININT:
        return push_integer(machine, opcode == OP_BININT1 ? 1 : opcode == OP_BININT2 ? 2 : 4);
    case OP_LONG1:
    case OP_LONG4:
        return push_long(machine, opcode == OP_LONG1 ? 1 : 4);
    case OP_BINFLOAT:
        return push_float(machine);
    case OP_SHORT_BINUNICODE:
    case OP_BINUNICODE:
        return push_sized(machine, DATUM_TEXT, opcode == OP_BINUNICODE ? 4 : 1);
    case OP_SHORT_BINBYTES:
    case OP_SHORT_BINSTRING:
        return push_sized(machine, DATUM_BYTES, 1);
    case OP_BINBYTES:
    case OP_BINSTRING:
        return push_sized(machine, DATUM_BYTES, 4);
    case OP_BINUNICODE8:
    case OP_BINBYTES8:
    case OP_BYTEARRAY8:
        return push_sized(machine, opcode == OP_BINUNICODE8 ? DATUM_TEXT : DATUM_BYTES, 8);
    default:
        return false;
    }
}

static bool step(struct machine *machine, enum pickle_opcode opcode) {
    uint64_t frame;
    switch (opcode) {
    case OP_FRAME:
        return decoder_take_little_endian(machine->decoder, sizeof frame, &frame) &&
               frame <= machine->decoder->rest.length;
    case OP_MARK:
        return refer(&machine->stack, NULL);
    case OP_POP:
        return pop(machine) != NULL;
    case OP_POP_MARK:
        return pop_items(machine, TO_MARK, &(struct references){0});
    case OP_EMPTY_DICT:
    case OP_EMPTY_LIST:
        return push(machine,
                    (struct datum){.kind = opcode == OP_EMPTY_DICT ? DATUM_MAP : DATUM_LIST});
    case OP_EMPTY_TUPLE:
    case OP_EMPTY_SET:
        return push(
            machine,
            (struct datum){DATUM_LIST, .text = slice_of(opcode == OP_EMPTY_SET ? "set" : "tuple")});
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        return gather(machine, 1U + opcode - OP_TUPLE1, "tuple");
    case OP_TUPLE:
    case OP_FROZENSET:
        return gather(machine, TO_MARK, opcode == OP_TUPLE ? "tuple" : "frozenset");
    case OP_APPEND:
    case OP_APPENDS:
    case OP_ADDITEMS:
        return fill(machine, opcode == OP_APPEND ? 1 : TO_MARK, DATUM_LIST);
    case OP_SETITEM:
    case OP_SETITEMS:
        return fill(machine, opcode == OP_SETITEM ? 2 : TO_MARK, DATUM_MAP);
    case OP_MEMOIZE:
        return remember(machine, 0);
    case OP_BINPUT:
    case OP_LONG_BINPUT:
        return remember(machine, opcode == OP_BINPUT ? 1 : 4);
    case OP_BINGET:
    case OP_LONG_BINGET:
        return recall(machine, opcode == OP_BINGET ? 1 : 4);
    case OP_GLOBAL:
        return push_name_from_lines(machine);
    case OP_STACK_GLOBAL:
        return push_name_from_stack(machine);
    case OP_REDUCE:
    case OP_NEWOBJ:
    case OP_NEWOBJ_EX:
        return call(machine, opcode == OP_NEWOBJ_EX ? 3 : 2);
    case OP_BUILD:
        return build(machine);
    default:
        return push_scalar(machine, opcode);
    }
}

bool pickle_read(struct decoder *decoder, struct datum *out) {
    struct machine machine = {.decoder = decoder};
    uint64_t opcode, protocol;
    bool ok = decoder_take_big_endian(decoder, 1, &opcode) && opcode == OP_PROTO &&
              decoder_take_big_endian(decoder, 1, &protocol) && protocol >= FIRST_PROTOCOL &&
              protocol <= LAST_PROTOCOL;
    while (ok && (ok = decoder_take_big_endian(decoder, 1, &opcode)) && opcode != OP_STOP)
        ok = step(&machine, (enum pickle_opcode)opcode);
    ok = ok && machine.stack.count == 1 && top(&machine) != NULL;
    if (ok)
        *out = *top(&machine);
    free(machine.stack.at);
    free(machine.memo.at);
    return ok;
}
