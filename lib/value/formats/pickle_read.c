/* Runs pickle's stack machine over datums. An item is copied when it enters a container, by which
 * time Python has written all of it, so the result cannot contain itself. */
#include "base/clock.h"
#include "value/formats/pickle.h"

/* What the calls in a pickle stand for. They are recognised by name, and none is made. Each
 * function gives a null for input that makes no sense, and past the bounds of the decoder. */

enum { DATE_BYTES = 4, CLOCK_BYTES = 6, UUID_BYTES = 16, UUID_DIGITS = 39, FOLD = 0x80 };
enum { SECONDS_A_DAY = 86400, LONGEST_ZONE = 64 };
/* What looking up a zone counts for against the bound on items. */
enum { ZONE_COST = 64 };

#define IS(slice, name) slice_equal(slice, LITERAL(name))

/* The memo lets a few bytes ask for the same work many times, so work counts as items do. */
static bool charge(struct decoder *decoder, size_t bytes) {
    return decoder_charge(decoder, bytes / (DECODE_MAX_BYTES / DECODE_MAX_ITEMS));
}

/* The symbol "module.name". */
static struct datum join_names(struct decoder *in, struct slice owner, struct slice name) {
    if (owner.length == 0 || name.length == 0 || !charge(in, owner.length + name.length))
        return (struct datum){0};
    const char *joined = arena_printf(in->arena, "%.*s.%.*s", (int)owner.length, owner.data,
                                      (int)name.length, name.data);
    return datum_of(DATUM_SYMBOL, slice_of(joined));
}

/* NULL unless the list has an item of that kind there. */
static const struct datum *item_at(const struct datum *list, size_t index, enum datum_kind kind) {
    return list != NULL && index < list->count && list->items[index].kind == kind
               ? &list->items[index]
               : NULL;
}

static struct datum make_interval(const struct datum *arguments) {
    int64_t parts[3] = {0}; /* days, seconds and microseconds */
    for (size_t i = 0; i < arguments->count; i++)
        if (i >= LENGTH(parts) ||
            !datum_is_within(&arguments->items[i], PICKLE_MAX_DAYS, &parts[i]))
            return (struct datum){0};
    return (struct datum){DATUM_INTERVAL, .micros = parts[1] * MICROS_A_SECOND + parts[2],
                          .days = (int32_t)parts[0]};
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

/* A null also for a time of day with a zone, which no kind of datum holds. */
static struct datum make_moment(struct decoder *decoder, enum datum_kind kind,
                                const struct datum *arguments) {
    unsigned char packed[DATE_BYTES + CLOCK_BYTES] = {1970 / 256, 1970 % 256, 1, 1};
    const size_t start = kind == DATUM_TIME ? DATE_BYTES : 0,
                 end = kind == DATUM_DATE ? DATE_BYTES : sizeof packed;
    const struct datum *bytes = item_at(arguments, 0, DATUM_BYTES),
                       *zone = item_at(arguments, 1, DATUM_MAP);
    if (bytes == NULL || bytes->text.length != end - start)
        return (struct datum){0};
    memcpy(packed + start, bytes->text.data, end - start);
    const struct civil_time time = {.year = packed[0] << 8 | packed[1],
                                    .month = packed[2] & ~FOLD,
                                    .day = packed[3],
                                    .hour = packed[4] & ~FOLD,
                                    .minute = packed[5],
                                    .second = packed[6],
                                    .micro = packed[7] << 16 | packed[8] << 8 | packed[9]};
    const int64_t wall = civil_to_micros(time);
    int64_t offset;
    if (zone == NULL)
        return (struct datum){kind, .micros = wall};
    if (kind != DATUM_TIMESTAMP ||
        !find_offset(decoder, zone, wall, (packed[2] & FOLD) != 0, &offset))
        return (struct datum){0};
    return (struct datum){DATUM_INSTANT, .micros = wall - offset * MICROS_A_SECOND,
                          .offset = (int32_t)offset};
}

/* Protocol 2 has no bytes, and spells them as text with one character for each. */
static struct datum make_bytes(struct decoder *in, const struct datum *arguments) {
    const struct datum given = arguments->count > 0 ? arguments->items[0] : datum_text(LITERAL(""));
    if (given.kind != DATUM_TEXT || !charge(in, given.text.length))
        return given.kind == DATUM_BYTES ? given : (struct datum){0};
    struct buffer bytes = {0};
    for (size_t at = 0; at < given.text.length; at++) {
        unsigned byte = (unsigned char)given.text.data[at];
        if (byte > INT8_MAX && ++at < given.text.length)
            byte = byte << 6 | (given.text.data[at] & 0x3f);
        buffer_add_char(&bytes, (char)byte);
    }
    return datum_of(DATUM_BYTES, buffer_move(&bytes, in->arena));
}

static struct datum with_items(struct decoder *in, struct datum container,
                               const struct datum *from) {
    for (size_t i = 0; i < from->count && !in->has_failed; i++)
        decoder_append(in, &container, from->items[i]);
    return container;
}

static struct datum join_pair(struct decoder *in, const struct datum *pair, enum datum_kind first) {
    if (item_at(pair, 0, first) == NULL || item_at(pair, 1, DATUM_TEXT) == NULL)
        return (struct datum){0};
    return join_names(in, pair->items[0].text, pair->items[1].text);
}

static struct datum make_known(struct decoder *in, struct slice name,
                               const struct datum *arguments) {
    const struct datum *list = item_at(arguments, 0, DATUM_LIST);
    if (IS(name, "decimal.Decimal") && item_at(arguments, 0, DATUM_TEXT) != NULL)
        return decoder_decimal(in, arguments->items[0].text);
    if (IS(name, "datetime.datetime"))
        return make_moment(in, DATUM_TIMESTAMP, arguments);
    if (IS(name, "datetime.date") || IS(name, "datetime.time"))
        return make_moment(in, IS(name, "datetime.date") ? DATUM_DATE : DATUM_TIME, arguments);
    if (IS(name, "datetime.timedelta"))
        return make_interval(arguments);
    if (IS(name, "_codecs.encode") || IS(name, "builtins.bytes") || IS(name, "builtins.bytearray"))
        return make_bytes(in, arguments);
    if ((IS(name, "builtins.set") || IS(name, "builtins.frozenset")) && list != NULL)
        return with_items(in, datum_of(DATUM_LIST, slice_from(name, strlen("builtins."))), list);
    if (IS(name, "builtins.getattr"))
        return join_pair(in, arguments, DATUM_SYMBOL);
    const struct datum model = IS(name, "django.db.models.base.model_unpickle")
                                   ? join_pair(in, list, DATUM_TEXT)
                                   : (struct datum){0};
    return model.kind != DATUM_NULL ? datum_of(DATUM_MAP, model.text)
                                    : model; /* "application.Model" */
}

static struct datum make_uuid(struct decoder *in, const struct datum *state) {
    const struct datum *integer = state->count <= 4 ? datum_get(state, LITERAL("int")) : NULL;
    if (integer == NULL || integer->kind != DATUM_INTEGER || integer->text.length > UUID_DIGITS)
        return decoder_fail(in);
    struct buffer number = {0};
    buffer_add(&number, (struct slice){(char[UUID_BYTES]){0}, UUID_BYTES});
    big_integer_add_magnitude(&number, integer->text, HIGHEST_BYTE_FIRST);
    const struct slice padded = buffer_move(&number, in->arena);
    return datum_of(DATUM_UUID, slice_from(padded, padded.length - UUID_BYTES));
}

/* Adds the fields of `state` to a map. A state that has no fields goes under the name "state". */
static struct datum with_state(struct decoder *in, struct datum object, const struct datum *state) {
    if (object.kind != DATUM_MAP) /* the attributes of a list's subclass are left out */
        return object.kind == DATUM_LIST ? object : decoder_fail(in);
    if (IS(object.text, "uuid.UUID"))
        return make_uuid(in, state);
    if (state->kind == DATUM_MAP)
        return with_items(in, object, state);
    /* A class with __slots__ has a pair: its __dict__ or None, and its slots. */
    if (state->kind == DATUM_LIST && state->count == 2 && state->items[1].kind == DATUM_MAP &&
        (state->items[0].kind == DATUM_MAP || state->items[0].kind == DATUM_NULL))
        return with_items(in, with_items(in, object, &state->items[0]), &state->items[1]);
    decoder_charge(in, 2);
    datum_add_field(&object, "state", *state, in->arena);
    return object;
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
    size_t pushed;
    /* Of the opcode that is being performed: */
    const struct pickle_step *op;
    uint64_t number;         /* that follows it */
    struct references items; /* that it has popped; they stay valid until the next push */
};

enum { TO_MARK = UINT8_MAX };

struct pickle_step {
    void (*perform)(struct machine *machine);
    size_t width;      /* of the number that follows it */
    size_t pops;       /* how many items it takes from the stack, or TO_MARK */
    struct datum made; /* what it makes, before that gets its contents */
};

static void refer(struct machine *machine, struct references *to, struct datum *datum) {
    APPEND(to->at, to->count, to->capacity, datum);
    decoder_require(machine->in, to->count <= DECODE_MAX_ITEMS);
}

static void push(struct machine *machine, struct datum datum) {
    struct datum *kept = arena_allocate(machine->in->arena, 1, sizeof datum);
    *kept = datum;
    decoder_require(machine->in, ++machine->pushed <= DECODE_MAX_ITEMS);
    refer(machine, &machine->stack, kept);
}

/* NULL if the stack is empty or has a mark on top. */
static struct datum *top(const struct machine *machine) {
    return machine->stack.count > 0 ? machine->stack.at[machine->stack.count - 1] : NULL;
}

static bool pop_items(struct machine *machine, size_t count) {
    struct references *stack = &machine->stack;
    size_t taken = 0;
    for (; (count == TO_MARK || taken < count) && top(machine) != NULL; taken++)
        stack->count--;
    if (!decoder_require(machine->in, count == TO_MARK ? stack->count > 0 : taken == count))
        return false;
    machine->items =
        (struct references){taken > 0 ? stack->at + stack->count : NULL, .count = taken};
    stack->count -= count == TO_MARK;
    return true;
}

static void mark(struct machine *machine) {
    refer(machine, &machine->stack, NULL);
}

/* For an opcode that only pops, and for a frame, whose length must be there. */
static void pass(struct machine *machine) {
    decoder_require(machine->in, machine->number <= machine->in->rest.length);
}

static void gather(struct machine *machine) {
    struct datum made = machine->op->made;
    for (size_t i = 0; i < machine->items.count; i++)
        decoder_append(machine->in, &made, *machine->items.at[i]);
    push(machine, made);
}

/* An object of an unknown class proves to be a list when it gets items without names. */
static void fill(struct machine *machine) {
    const enum datum_kind kind = machine->op->made.kind;
    struct datum *container = top(machine);
    if (container != NULL && container->kind == DATUM_MAP && container->text.length > 0)
        container->kind = kind;
    const bool fits = container != NULL && container->kind == kind &&
                      (kind != DATUM_MAP || machine->items.count % 2 == 0);
    decoder_require(machine->in, fits);
    for (size_t i = 0; fits && i < machine->items.count; i++)
        decoder_append(machine->in, container, *machine->items.at[i]);
}

static void push_sized(struct machine *machine) {
    push(machine, datum_of(machine->op->made.kind, decoder_take(machine->in, machine->number)));
}

/* Only the form of four bytes has a sign. */
static void push_integer(struct machine *machine) {
    push(machine, datum_integer((int32_t)machine->number, machine->in->arena));
}

static void push_long(struct machine *machine) {
    struct decoder *in = machine->in;
    const struct slice bytes =
        decoder_take(in, machine->number <= LONGEST_INTEGER ? machine->number : SIZE_MAX);
    const bool is_negative = bytes.length > 0 && (signed char)bytes.data[bytes.length - 1] < 0;
    char *size = arena_copy(in->arena, bytes.data, bytes.length);
    if (is_negative)
        big_integer_negate(size, bytes.length);
    push(machine, decoder_big_integer(in, (struct slice){size, bytes.length}, LOWEST_BYTE_FIRST,
                                      is_negative));
}

/* It alone has its highest byte first. */
static void push_float(struct machine *machine) {
    const double real = datum_float_of_bits(__builtin_bswap64(machine->number), 8).real;
    push(machine, (struct datum){DATUM_FLOAT, .real = real});
}

/* The module and the name are two texts on the stack, or else two lines. */
static void push_name(struct machine *machine) {
    struct decoder *in = machine->in;
    struct datum parts[2];
    for (size_t i = 0; i < 2; i++)
        parts[i] = machine->items.count > 0 ? *machine->items.at[i]
                                            : datum_text(slice_split(&in->rest, '\n'));
    if (IS(parts[0].text, "__builtin__")) /* as protocol 2 calls it */
        parts[0].text = LITERAL("builtins");
    const struct datum symbol =
        join_pair(in, &(struct datum){.items = parts, .count = 2}, DATUM_TEXT);
    push(machine, symbol.kind == DATUM_SYMBOL ? symbol : decoder_fail(in));
}

/* Python 3 numbers the memo from 0 on, and Python 2 from 1. */
static void remember(struct machine *machine) {
    struct references *memo = &machine->memo;
    const uint64_t index = machine->op->width > 0 ? machine->number : memo->count;
    if (index == 1 && memo->count == 0)
        refer(machine, memo, NULL);
    decoder_require(machine->in, index == memo->count && top(machine) != NULL);
    refer(machine, memo, top(machine));
}

static void recall(struct machine *machine) {
    struct datum *datum =
        machine->number < machine->memo.count ? machine->memo.at[machine->number] : NULL;
    decoder_require(machine->in, datum != NULL);
    refer(machine, &machine->stack, datum);
}

/* The items are what is called, its arguments, and perhaps those that go by name. An unknown class
 * gives a map of that class, with any arguments under the name "args". */
static void call(struct machine *machine) {
    struct decoder *in = machine->in;
    struct datum **parts = machine->items.at;
    if (!decoder_require(in, parts[0]->kind == DATUM_SYMBOL && parts[1]->kind == DATUM_LIST))
        return;
    struct datum result = make_known(in, parts[0]->text, parts[1]);
    if (result.kind == DATUM_NULL) {
        result = datum_of(DATUM_MAP, parts[0]->text);
        if (parts[1]->count > 0)
            datum_add_field(&result, "args", *parts[1], in->arena);
    }
    push(machine, machine->items.count == 2 ? result : with_state(in, result, parts[2]));
}

static void build(struct machine *machine) {
    struct datum *object = top(machine);
    if (object != NULL)
        *object = with_state(machine->in, *object, machine->items.at[0]);
    decoder_require(machine->in, object != NULL);
}

#define LIST_OF_CLASS(name) .made = {DATUM_LIST, .text = {(name), sizeof(name) - 1}}

/* By opcode, with the names of Python's pickletools. */
static const struct pickle_step operations[UINT8_MAX + 1] = {
    [0x95] = {pass, .width = 8},                                    /* FRAME */
    ['('] = {.perform = mark},                                      /* MARK */
    ['0'] = {pass, .pops = 1},                                      /* POP */
    ['1'] = {pass, .pops = TO_MARK},                                /* POP_MARK */
    ['N'] = {gather, .made.kind = DATUM_NULL},                      /* NONE */
    [0x88] = {gather, .made = {DATUM_BOOLEAN, .truth = true}},      /* NEWTRUE */
    [0x89] = {gather, .made.kind = DATUM_BOOLEAN},                  /* NEWFALSE */
    ['}'] = {gather, .made.kind = DATUM_MAP},                       /* EMPTY_DICT */
    [']'] = {gather, .made.kind = DATUM_LIST},                      /* EMPTY_LIST */
    [')'] = {gather, LIST_OF_CLASS("tuple")},                       /* EMPTY_TUPLE */
    [0x8f] = {gather, LIST_OF_CLASS("set")},                        /* EMPTY_SET */
    ['K'] = {push_integer, .width = 1},                             /* BININT1 */
    ['M'] = {push_integer, .width = 2},                             /* BININT2 */
    ['J'] = {push_integer, .width = 4},                             /* BININT */
    [0x8a] = {push_long, .width = 1},                               /* LONG1 */
    [0x8b] = {push_long, .width = 4},                               /* LONG4 */
    ['G'] = {push_float, .width = 8},                               /* BINFLOAT */
    [0x8c] = {push_sized, .width = 1, .made.kind = DATUM_TEXT},     /* SHORT_BINUNICODE */
    ['X'] = {push_sized, .width = 4, .made.kind = DATUM_TEXT},      /* BINUNICODE */
    [0x8d] = {push_sized, .width = 8, .made.kind = DATUM_TEXT},     /* BINUNICODE8 */
    ['C'] = {push_sized, .width = 1, .made.kind = DATUM_BYTES},     /* SHORT_BINBYTES */
    ['U'] = {push_sized, .width = 1, .made.kind = DATUM_BYTES},     /* SHORT_BINSTRING */
    ['B'] = {push_sized, .width = 4, .made.kind = DATUM_BYTES},     /* BINBYTES */
    ['T'] = {push_sized, .width = 4, .made.kind = DATUM_BYTES},     /* BINSTRING */
    [0x8e] = {push_sized, .width = 8, .made.kind = DATUM_BYTES},    /* BINBYTES8 */
    [0x96] = {push_sized, .width = 8, .made.kind = DATUM_BYTES},    /* BYTEARRAY8 */
    [0x85] = {gather, .pops = 1, LIST_OF_CLASS("tuple")},           /* TUPLE1 */
    [0x86] = {gather, .pops = 2, LIST_OF_CLASS("tuple")},           /* TUPLE2 */
    [0x87] = {gather, .pops = 3, LIST_OF_CLASS("tuple")},           /* TUPLE3 */
    ['t'] = {gather, .pops = TO_MARK, LIST_OF_CLASS("tuple")},      /* TUPLE */
    [0x91] = {gather, .pops = TO_MARK, LIST_OF_CLASS("frozenset")}, /* FROZENSET */
    ['a'] = {fill, .pops = 1, .made.kind = DATUM_LIST},             /* APPEND */
    ['e'] = {fill, .pops = TO_MARK, .made.kind = DATUM_LIST},       /* APPENDS */
    [0x90] = {fill, .pops = TO_MARK, .made.kind = DATUM_LIST},      /* ADDITEMS */
    ['s'] = {fill, .pops = 2, .made.kind = DATUM_MAP},              /* SETITEM */
    ['u'] = {fill, .pops = TO_MARK, .made.kind = DATUM_MAP},        /* SETITEMS */
    [0x94] = {remember, .width = 0},                                /* MEMOIZE */
    ['q'] = {remember, .width = 1},                                 /* BINPUT */
    ['r'] = {remember, .width = 4},                                 /* LONG_BINPUT */
    ['h'] = {recall, .width = 1},                                   /* BINGET */
    ['j'] = {recall, .width = 4},                                   /* LONG_BINGET */
    ['c'] = {.perform = push_name},                                 /* GLOBAL */
    [0x93] = {push_name, .pops = 2},                                /* STACK_GLOBAL */
    ['R'] = {call, .pops = 2},                                      /* REDUCE */
    [0x81] = {call, .pops = 2},                                     /* NEWOBJ */
    [0x92] = {call, .pops = 3},                                     /* NEWOBJ_EX */
    ['b'] = {build, .pops = 1},                                     /* BUILD */
};

struct datum pickle_read(struct decoder *in) {
    enum { PROTO = 0x80, STOP = '.' };
    struct machine machine = {.in = in};
    const uint64_t protocol = decoder_big_endian(in, 2) - (PROTO << 8);
    decoder_require(in, protocol >= FIRST_PROTOCOL && protocol <= LAST_PROTOCOL);
    while (!in->has_failed && !slice_accept(&in->rest, STOP)) {
        machine.op = &operations[decoder_big_endian(in, 1)];
        machine.number = decoder_little_endian(in, machine.op->width);
        if (machine.op->perform == NULL)
            decoder_fail(in);
        else if (pop_items(&machine, machine.op->pops))
            machine.op->perform(&machine);
    }
    const struct datum *result = machine.stack.count == 1 ? top(&machine) : NULL;
    free(machine.stack.at);
    free(machine.memo.at);
    return result != NULL ? *result : decoder_fail(in);
}
