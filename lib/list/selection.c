#include "list/selection.h"

struct selection {
    const struct key_list *list;
    struct record_fields fields;
};

struct selection *selection_create(const struct key_list *list) {
    struct selection *selection = allocate(1, sizeof *selection);
    const struct hot_keys *rule = &list->tier->hot_keys;
    const struct template *key = &list->tier->key;
    struct record_fields *fields = &selection->fields;
    selection->list = list;
    if (rule->from != NULL)
        fields->names[fields->count++] = rule->from;
    for (size_t i = 0; rule->pattern == NULL && i < key->name_count; i++) {
        const struct plan_node *column = node_get(rule->columns, key->names[i]);
        fields->names[fields->count++] = column != NULL ? column->text : key->names[i];
    }
    if (fields->count > 0 && rule->rank_by != NULL && strcmp(rule->rank_by, "frequency") != 0)
        fields->names[fields->count++] = rule->rank_by;
    return selection;
}

const struct record_fields *selection_fields(const struct selection *selection) {
    return &selection->fields;
}

bool selection_takes_lines(const struct selection *selection) {
    return selection->fields.count == 0;
}

bool selection_take_text(struct selection *selection, struct slice text, struct place place,
                         struct error *err) {
    return key_list_take_text(selection->list, text, place, err);
}

bool selection_take_record(struct selection *selection, const struct slice *cells,
                           struct place place, struct error *err) {
    return selection->list->tier->key.name_count == 1
               ? key_list_take_text(selection->list, cells[0], place, err)
               : key_list_take_values(selection->list, cells, place, err);
}

bool selection_finish(struct selection *selection, struct error *err) {
    (void)selection;
    (void)err;
    return true;
}

void selection_free(struct selection *selection) {
    free(selection);
}
