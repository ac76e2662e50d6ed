#include "plan/document.h"

#include "base/number_map.h"
#include "base/text.h"

#include <fnmatch.h>
#include <yaml.h>

void problems_add(struct problems *problems, struct place place, const struct error *problem) {
    if (problems->count == PROBLEMS_KEPT) {
        problems->total++;
        return;
    }
    struct error placed = *problem;
    error_place(&placed, place);
    for (size_t i = 0; i < problems->count; i++)
        if (strcmp(problems->at[i].message, placed.message) == 0)
            return;
    APPEND(problems->at, problems->count, problems->capacity, placed);
    problems->total++;
}

void problems_note(struct problems *problems, struct place place, const char *format, ...) {
    struct error problem = {.kind = ERROR_PLAN};
    FORMAT_INTO(problem.message, format);
    problems_add(problems, place, &problem);
}

bool problems_check(const struct problems *problems, struct error *err) {
    return problems->count == 0 || failure_from(err, &problems->at[0]);
}

void problems_free(struct problems *problems) {
    free(problems->at);
    *problems = (struct problems){0};
}

enum { MAX_DEPTH = 32, MAX_KEYS = 1000, MAX_WEIGHT = 2000000, BYTES_A_WEIGHT = 16 };

struct nodes {
    const struct plan_node **at;
    size_t count, capacity;
};

struct builder {
    yaml_parser_t parser;
    yaml_event_t event;
    struct slice text;
    const char *file;
    struct arena *arena;
    struct problems *problems;
    struct nodes anchors;
    struct number_map anchor_numbers; /* from the hash of a name, counted from 1 */
    size_t weight;
};

static void push(struct nodes *nodes, const struct plan_node *node) {
    APPEND(nodes->at, nodes->count, nodes->capacity, node);
}

static void note_at(const struct builder *builder, const struct plan_node *node,
                    const char *problem) {
    problems_note(builder->problems, (struct place){builder->file, node->line, node->column}, "%s",
                  problem);
}

static struct place place_of(const struct builder *builder, yaml_mark_t mark) {
    return (struct place){builder->file, (uint32_t)mark.line + 1, (uint32_t)mark.column + 1};
}

/* Text that is pasted from a page or a chat brings faults that libyaml names badly, or late. */
static void hint_at_syntax(struct slice text, uint32_t last_line, struct error *err) {
    error_hint(
        err,
        "indent with spaces, not tabs; quote values that hold { } or \": \"; write SQL after |");
    for (uint32_t number = 1; number <= last_line && text.length > 0; number++) {
        struct slice line = slice_split(&text, '\n');
        if (number == last_line && slice_starts(line, LITERAL("```")))
            error_hint(err, "remove the ``` lines, which are Markdown and no part of the plan");
        while (slice_accept(&line, ' ') || slice_accept(&line, '-'))
            continue;
        if (!slice_starts(line, LITERAL("\xc2\xa0")) && !slice_starts(line, LITERAL("#")))
            slice_split(&line, ':');
        if (slice_starts(line, LITERAL("\xc2\xa0"))) {
            error_hint(err, "line %u has a no-break space (U+00A0); type a plain space there",
                       number);
            return;
        }
    }
}

static void report_syntax(const struct builder *builder) {
    const yaml_parser_t *parser = &builder->parser;
    struct place place = place_of(builder, parser->problem_mark);
    struct error err;
    error_set(&err, ERROR_PLAN, "%s%s%s",
              parser->problem != NULL ? parser->problem : "out of memory",
              parser->context != NULL ? " " : "", parser->context != NULL ? parser->context : "");
    if (parser->error == YAML_READER_ERROR) { /* which has an offset and no mark */
        for (size_t i = 0; i < MIN(parser->problem_offset, builder->text.length); i++) {
            place.line += builder->text.data[i] == '\n';
            place.column = builder->text.data[i] == '\n' ? 1 : place.column + 1;
        }
        error_hint(&err, "save the plan as UTF-8");
    } else {
        hint_at_syntax(builder->text, place.line, &err);
    }
    problems_add(builder->problems, place, &err);
}

static bool advance(struct builder *builder) {
    yaml_event_delete(&builder->event);
    if (yaml_parser_parse(&builder->parser, &builder->event))
        return true;
    report_syntax(builder);
    return false;
}

static bool refuse(const struct builder *builder, const char *reason) {
    problems_note(builder->problems, place_of(builder, builder->event.start_mark), "%s", reason);
    return false;
}

static bool weigh(struct builder *builder, size_t weight) {
    builder->weight += weight;
    return builder->weight <= MAX_WEIGHT ||
           refuse(builder, "the plan has over 2,000,000 values with its aliases written out; keep "
                           "long lists in files");
}

static bool is_tag(const yaml_char_t *tag, const char *name) {
    return tag != NULL && strcmp((const char *)tag, name) == 0;
}

/* A field's type decides how its text is read, so only tags that do not change it are allowed. */
static bool check_tag(const struct builder *builder, const yaml_char_t *tag) {
    static const char harmless[] =
        "@(!|tag:yaml.org,2002:@(str|int|float|bool|null|timestamp|seq|map|merge))";
    if (tag == NULL || fnmatch(harmless, (const char *)tag, FNM_EXTMATCH) == 0)
        return true;
    return refuse(
        builder,
        is_tag(tag, "tag:yaml.org,2002:binary")
            ? "a plan cannot hold a !!binary value; write it as text"
            : "a plan cannot use this YAML tag; remove it, or quote a value that begins with !");
}

static bool read_scalar(struct builder *builder, struct plan_node *node) {
    const yaml_event_t *event = &builder->event;
    const size_t length = event->data.scalar.length;
    const yaml_scalar_style_t style = event->data.scalar.style;
    node->text = arena_copy(builder->arena, (const char *)event->data.scalar.value, length);
    if (strlen(node->text) != length)
        return refuse(builder, "the value holds a NUL character");
    const yaml_char_t *tag = event->data.scalar.tag;
    const bool is_text = style != YAML_PLAIN_SCALAR_STYLE || is_tag(tag, YAML_STR_TAG);
    const bool is_null =
        is_tag(tag, YAML_NULL_TAG) || (!is_text && (length == 0 || strcmp(node->text, "~") == 0 ||
                                                    strcmp(node->text, "null") == 0));
    node->kind = is_null ? NODE_NULL : NODE_SCALAR;
    if (style == YAML_LITERAL_SCALAR_STYLE)
        node->style = STYLE_LITERAL;
    else if (event->end_mark.line >
             event->start_mark.line + (style == YAML_FOLDED_SCALAR_STYLE ? 2 : 0))
        node->style = STYLE_FOLDED;
    return weigh(builder, length / BYTES_A_WEIGHT);
}

const struct plan_node *node_get(const struct plan_node *map, const char *key) {
    for (size_t i = 0; map != NULL && map->kind == NODE_MAP && i + 1 < map->count; i += 2)
        if (strcmp(map->children[i]->text, key) == 0)
            return map->children[i + 1];
    return NULL;
}

struct shown node_key_name(const struct plan_node *key) {
    return strpbrk(key->text, "@/=") == NULL ? in_quotes(key->text) : show("here");
}

struct map_builder {
    struct nodes pairs;
    struct number_map seen;
};

static bool add_new_pair(struct map_builder *map, const struct plan_node *const *pair) {
    if ((*number_map_at(&map->seen, slice_hash(slice_of(pair[0]->text), 0)))++ > 0)
        return false;
    push(&map->pairs, pair[0]);
    push(&map->pairs, pair[1]);
    return true;
}

static void merge(const struct builder *builder, struct map_builder *map,
                  const struct plan_node *source) {
    if (source->kind == NODE_LIST)
        for (size_t i = 0; i < source->count; i++)
            merge(builder, map, source->children[i]);
    else if (source->kind == NODE_MAP)
        for (size_t i = 0; i < source->count; i += 2)
            add_new_pair(map, &source->children[i]);
    else
        note_at(builder, source, "<< takes a map, or a list of maps");
}

/* libyaml lets repeated keys pass, and does not know <<. */
static void resolve_map(const struct builder *builder, struct nodes *children) {
    struct map_builder map = {0};
    for (size_t i = 0; i + 1 < children->count; i += 2) {
        const struct plan_node *key = children->at[i];
        if (key->kind == NODE_LIST || key->kind == NODE_MAP)
            note_at(builder, key, "a value that begins with { or [ needs quotes");
        else if (strcmp(key->text, "<<") != 0 && !add_new_pair(&map, &children->at[i]))
            note_at(builder, key, show("the key %s is repeated", node_key_name(key).text).text);
    }
    for (size_t i = 0; i + 1 < children->count; i += 2)
        if (children->at[i]->kind == NODE_SCALAR && strcmp(children->at[i]->text, "<<") == 0)
            merge(builder, &map, children->at[i + 1]);
    number_map_free(&map.seen);
    free(children->at);
    *children = map.pairs;
}

static const struct plan_node *read_node(struct builder *builder, size_t depth);

static bool read_children(struct builder *builder, struct plan_node *node, size_t depth) {
    if (depth == MAX_DEPTH)
        return refuse(builder, "the plan is nested deeper than 32 levels");
    struct nodes children = {0};
    bool ok;
    while ((ok = advance(builder)) && builder->event.type != YAML_SEQUENCE_END_EVENT &&
           builder->event.type != YAML_MAPPING_END_EVENT) {
        const struct plan_node *child = read_node(builder, depth + 1);
        ok = child != NULL && (node->kind == NODE_LIST || children.count / 2 < MAX_KEYS ||
                               refuse(builder, "a map has at most 1,000 keys"));
        if (!ok)
            break;
        push(&children, child);
    }
    if (ok && node->kind == NODE_MAP) {
        const size_t written = children.count;
        resolve_map(builder, &children);
        /* << copies pairs, and does so again at each level of a nest of merges. */
        ok = children.count <= written || weigh(builder, children.count - written);
    }
    node->children =
        arena_allocate(builder->arena, children.count, sizeof(const struct plan_node *));
    for (; node->count < children.count; node->count++)
        node->children[node->count] = children.at[node->count];
    free(children.at);
    return ok;
}

static uint64_t anchor_hash(const yaml_char_t *name) {
    return name != NULL ? slice_hash(slice_of((const char *)name), 0) | 1 : 0;
}

static const struct plan_node *read_alias(struct builder *builder) {
    const uint32_t number =
        number_map_get(&builder->anchor_numbers, anchor_hash(builder->event.data.alias.anchor));
    if (number == 0) {
        refuse(builder,
               "this alias has no finished anchor before it; quote a value that begins with *");
        return NULL;
    }
    const struct plan_node *target = builder->anchors.at[number - 1];
    return weigh(builder, target->weight) ? target : NULL;
}

static const struct plan_node *read_node(struct builder *builder, size_t depth) {
    const yaml_event_t *event = &builder->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(builder);
    const bool is_scalar = event->type == YAML_SCALAR_EVENT,
               is_map = event->type == YAML_MAPPING_START_EVENT;
    /* Every kind of node begins with its anchor and its tag, so any member of the union has them.
     */
    const uint64_t anchor = anchor_hash(event->data.scalar.anchor);
    const struct place place = place_of(builder, event->start_mark);
    const size_t weight_before = builder->weight;
    struct plan_node *node = arena_allocate(builder->arena, 1, sizeof *node);
    *node = (struct plan_node){
        .kind = is_map ? NODE_MAP : NODE_LIST, .line = place.line, .column = place.column};
    if (!check_tag(builder, event->data.scalar.tag) || !weigh(builder, 1) ||
        !(is_scalar ? read_scalar(builder, node) : read_children(builder, node, depth)))
        return NULL;
    node->weight = (uint32_t)(builder->weight - weight_before);
    if (anchor != 0) { /* only now, so that no node can contain itself */
        push(&builder->anchors, node);
        *number_map_at(&builder->anchor_numbers, anchor) = (uint32_t)builder->anchors.count;
    }
    return node;
}

static const struct plan_node *read_stream(struct builder *builder) {
    const struct plan_node *root = NULL;
    while (advance(builder)) {
        if (builder->event.type == YAML_STREAM_END_EVENT) {
            if (root == NULL)
                problems_note(builder->problems, (struct place){builder->file, 1, 1},
                              "the plan is empty");
            return root;
        }
        if (builder->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const struct plan_node *document = advance(builder) ? read_node(builder, 0) : NULL;
        if (document == NULL)
            break;
        if (document->kind == NODE_NULL)
            continue;
        if (root != NULL) {
            note_at(builder, document, "a second YAML document begins here; a file holds one plan");
            break;
        }
        root = document;
    }
    return NULL;
}

const struct plan_node *document_parse(struct slice text, const char *file, struct arena *arena,
                                       struct problems *problems) {
    struct builder builder = {.text = text, .file = file, .arena = arena, .problems = problems};
    if (!yaml_parser_initialize(&builder.parser))
        must(NULL);
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text.data, text.length);
    const struct plan_node *root = read_stream(&builder);
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
    free(builder.anchors.at);
    number_map_free(&builder.anchor_numbers);
    return root;
}
