/* Runs pickle's stack machine over datums. An item is copied when it enters a container, by which
 * time Python has written all of it, so the result cannot contain itself. */
#include "value/big_integer.h"
#include "value/formats/pickle.h"
#include "value/formats/pickle_objects.h"
#include "value/formats/pickle_opcodes.h"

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
