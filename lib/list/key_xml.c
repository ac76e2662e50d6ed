/* Gives a pattern the lines of a sitemap or a feed. Such a file may be one line of any length, so
 * a line also ends with each of its records. */
#include "list/forms.h"

static bool ends_with(const struct buffer *line, struct slice end) {
    return line->length >= end.length &&
           slice_equal(slice_from(buffer_slice(line), line->length - end.length), end);
}

static bool ends_record(const struct buffer *line) {
    return ends_with(line, LITERAL("</url>")) || ends_with(line, LITERAL("</item>")) ||
           ends_with(line, LITERAL("</entry>"));
}

static bool take_line(struct list_file *file, struct place place, struct error *err) {
    const struct slice line = buffer_slice(&file->scratch);
    file->scratch.length = 0;
    file->lines.passed += line.length > KEY_LIST_LINE_LIMIT;
    return line.length == 0 || line.length > KEY_LIST_LINE_LIMIT ||
           selection_take_text(file->selection, line, place, err);
}

bool key_xml_read(struct list_file *file, struct error *err) {
    const bool keeps_entities = strstr(file->list->tier->hot_keys.pattern, "amp;") != NULL;
    struct buffer *line = &file->scratch;
    struct place place = {file->lines.place.file, 1, 0};
    SCOPED(buffer) block = {0};
    do {
        block.length = 0;
        if (!lines_read_block(&file->lines, &block, err))
            return failure_at(err, place);
        for (size_t i = 0; i < block.length; i++) {
            const char byte = block.data[i];
            if (line->length > 2 * (size_t)KEY_LIST_LINE_LIMIT) /* only its end still matters */
                buffer_drop_front(line, KEY_LIST_LINE_LIMIT);
            buffer_add_char(line, byte);
            if (byte == ';' && !keeps_entities && ends_with(line, LITERAL("&amp;")))
                line->length -= strlen("amp;");
            if ((byte == '\n' || byte == '\r' || (byte == '>' && ends_record(line))) &&
                !take_line(file, place, err))
                return false;
            place.line += byte == '\n';
        }
    } while (block.length > 0);
    return take_line(file, place, err);
}
