#include "list/table_header.h"

#include "list/skipped.h"

#include <ctype.h>

static size_t find_column(const struct table_row *row, const char *name, size_t from) {
    while (from < row->width && !slice_equal_any_case(table_cell(row, from), name))
        from++;
    return from;
}

size_t table_find_fields(const struct table_row *row, const struct record_fields *fields,
                         size_t *columns) {
    size_t found = 0;
    for (size_t i = 0; i < fields->count; i++) {
        columns[i] = find_column(row, fields->names[i], 0);
        found += columns[i] < row->width;
    }
    return found;
}

bool table_header_check(const struct table_header *header, const struct record_fields *fields,
                        struct error *err) {
    for (size_t i = 0; i < fields->count; i++) {
        if (find_column(&header->row, fields->names[i], header->columns[i] + 1) <
            header->row.width) {
            error_set(err, ERROR_PLAN, "the header has two columns named %s", fields->names[i]);
            error_hint(err, "rename or delete one of them");
            return failure_at(err, header->row.place);
        }
    }
    return true;
}

static uint64_t bit_of(size_t column) {
    return column < WATCHED_COLUMNS ? UINT64_C(1) << column : 0;
}

/* Sums of money, shares, dates and times count too. */
static bool is_number(struct slice cell) {
    bool has_digit = false;
    for (size_t i = 0; i < cell.length; i++) {
        if (isalpha((unsigned char)cell.data[i]))
            return false;
        has_digit |= isdigit((unsigned char)cell.data[i]) != 0;
    }
    return has_digit;
}

/* Text, apart from what exports write where they have no number. */
static bool is_word(struct slice cell) {
    static const char *const blanks[] = {"",   "-",   "?",    "n/a",  "#n/a",
                                         "na", "nan", "null", "none", "\\n"};
    for (size_t i = 0; i < LENGTH(blanks); i++)
        if (slice_equal_any_case(cell, blanks[i]))
            return false;
    return !is_number(cell);
}

static uint64_t columns_where(const struct table_row *row, bool holds(struct slice)) {
    uint64_t columns = 0;
    for (size_t i = 0; i < MIN(row->width, WATCHED_COLUMNS); i++)
        columns |= holds(table_cell(row, i)) ? bit_of(i) : 0;
    return columns;
}

uint64_t table_numbers(const struct table_row *row) {
    return columns_where(row, is_number);
}

void table_header_watch(struct table_header *header, const struct table_row *row) {
    header->rows++;
    header->has_short_row |= row->count < header->row.width;
    for (size_t i = 0; i < MIN(row->width, WATCHED_COLUMNS); i++) {
        if (is_number(table_cell(row, i)))
            header->with_numbers |= bit_of(i);
        else if ((header->with_words & bit_of(i)) == 0 && is_word(table_cell(row, i)))
            header->with_words |= bit_of(i);
    }
}

static uint64_t entry_columns(const struct table_header *header) {
    uint64_t columns = 0;
    for (size_t i = 0; i < header->entry_fields; i++)
        columns |= bit_of(header->columns[i]);
    return columns;
}

bool table_begins_another(const struct table_header *header, const struct table_row *row) {
    if (header->rows == 0 || row->width < 2 || table_numbers(row) != 0)
        return false;
    /* A text id may follow ids that were all digits, so the entry's own columns prove less. */
    const uint64_t turned =
        header->with_numbers & ~header->with_words & columns_where(row, is_word);
    return row->width > header->row.count || (turned & ~entry_columns(header)) != 0 ||
           (turned != 0 && row->count < header->row.width && !header->has_short_row);
}

bool table_may_be_total(const struct table_header *header, const struct table_row *row) {
    for (size_t i = 0; i < header->entry_fields; i++) {
        const struct slice cell = table_cell(row, header->columns[i]);
        if (cell.length > 0 && !(isupper((unsigned char)cell.data[0]) && is_total_label(cell)))
            return false;
    }
    return table_numbers(row) != 0 &&
           (columns_where(row, is_word) & ~columns_where(row, is_total_label)) == 0;
}
