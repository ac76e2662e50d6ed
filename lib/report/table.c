/* Aligned columns for a terminal. Cells may hold any bytes; they are made printable. */
#include "base/log.h"
#include "report/report.h"

void table_add_all(struct table *table, const char *const *texts) {
    SCOPED(buffer) printable = {0};
    for (; *texts != NULL; texts++) {
        printable.length = 0;
        text_add_printable(&printable, slice_of(*texts));
        APPEND(table->cells, table->count, table->capacity,
               arena_copy(&table->arena, printable.data, printable.length));
    }
}

struct table table_headed(const char *alignment, const char *const *headings) {
    struct table table = {alignment, .is_optional = true};
    table_add_all(&table, headings);
    return table;
}

void table_print(struct table *table, FILE *out) {
    const size_t columns = strlen(table->alignment);
    if (table->is_optional && table->count == columns)
        table->count = 0;
    else
        fputc('\n', out);
    size_t *widths = allocate(columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++)
        widths[i % columns] = MAX(widths[i % columns], text_width(table->cells[i]));
    SCOPED(buffer) line = {0};
    for (size_t i = 0; i < table->count; i++) {
        const int padding = (int)(widths[i % columns] - text_width(table->cells[i]));
        const bool to_right = table->alignment[i % columns] == 'r';
        buffer_printf(&line, "  %*s%s%*s", to_right ? padding : 0, "", table->cells[i],
                      to_right ? 0 : padding, "");
        if ((i + 1) % columns != 0)
            continue;
        while (line.length > 0 && line.data[line.length - 1] == ' ')
            line.length--;
        fprintf(out, i < columns && stream_takes_colour(out) ? "\033[1m%s\033[0m\n" : "%s\n",
                buffer_text(&line));
        line.length = 0;
    }
    free(widths);
    free(table->cells);
    arena_free(&table->arena);
}

void print_line(FILE *out, const char *format, ...) {
    char text[2048];
    FORMAT_INTO(text, format);
    SCOPED(buffer) printable = {0};
    text_add_printable(&printable, slice_of(text));
    fprintf(out, "%s\n", buffer_text(&printable));
}
