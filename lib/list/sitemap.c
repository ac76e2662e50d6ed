#include "list/sitemap.h"

#include "base/text.h"

#include <expat.h>
#include <unistd.h>
#include <zlib.h>

enum { BLOCK = 64 << 10, LONGEST_ADDRESS = 8192, ENTRY_DEPTH = 2, FIELD_DEPTH = 3 };
static const double USUAL_PRIORITY = 0.5;

struct sitemap_reader {
    sitemap_handler *handler;
    void *context;
    struct error *err;
    XML_Parser parser; /* NULL for plain text */
    bool has_begun, has_failed, is_index;
    uint32_t line; /* of plain text, or those before the XML */
    size_t depth, count;
    struct buffer address, priority, *field;
};

static bool hand_on(struct sitemap_reader *reader) {
    char *end;
    const char *text = buffer_text(&reader->priority);
    const double priority = strtod(text, &end);
    const struct sitemap_entry entry = {
        slice_trim(buffer_slice(&reader->address)),
        end > text && priority >= 0 && priority <= 1 ? priority : USUAL_PRIORITY, reader->is_index};
    if (entry.address.length > LONGEST_ADDRESS)
        return failure(reader->err, ERROR_PLAN, "an address has over %d bytes", LONGEST_ADDRESS);
    if (entry.address.length > 0 && ++reader->count > SITEMAP_MOST_URLS)
        return failure(
            reader->err, ERROR_PLAN,
            "a sitemap has at most 50,000 URLs; split it, and list the parts in an index");
    const bool ok =
        entry.address.length == 0 || reader->handler(reader->context, &entry, reader->err);
    reader->address.length = reader->priority.length = 0;
    return ok;
}

static void stop(struct sitemap_reader *reader) {
    reader->has_failed = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

/* An extension's elements, such as image:loc, lie deeper than an entry's own fields. */
static void on_start(void *context, const char *name, const char **attributes) {
    (void)attributes;
    struct sitemap_reader *reader = context;
    name = strchr(name, ':') != NULL ? strchr(name, ':') + 1 : name;
    reader->field = NULL;
    if (++reader->depth == 1) {
        reader->is_index = strcmp(name, "sitemapindex") == 0;
        if (!reader->is_index && strcmp(name, "urlset") != 0) {
            error_set(reader->err, ERROR_PLAN,
                      "it is no sitemap: its first element is %s, and not urlset or sitemapindex",
                      in_quotes(name).text);
            stop(reader);
        }
    } else if (reader->depth == FIELD_DEPTH) {
        reader->field = strcmp(name, "loc") == 0 && reader->address.length == 0 ? &reader->address
                        : strcmp(name, "priority") == 0                         ? &reader->priority
                                                                                : NULL;
    }
}

static void on_end(void *context, const char *name) {
    (void)name;
    struct sitemap_reader *reader = context;
    reader->field = NULL;
    if (reader->depth-- == ENTRY_DEPTH && !reader->has_failed && !hand_on(reader))
        stop(reader);
}

static void on_text(void *context, const char *text, int length) {
    struct sitemap_reader *reader = context;
    if (reader->field != NULL && reader->field->length <= 2 * LONGEST_ADDRESS)
        buffer_add(reader->field, (struct slice){text, (size_t)length});
}

/* XML allows nothing before its declaration, but templates often leave blank lines there. */
static void begin(struct sitemap_reader *reader, struct slice *block) {
    *block = text_without_bom(*block);
    for (; block->length > 0 && strchr(" \t\r\n", block->data[0]) != NULL;
         *block = slice_from(*block, 1))
        reader->line += block->data[0] == '\n';
    reader->has_begun = block->length > 0;
    if (!slice_starts(*block, LITERAL("<")) && !slice_starts(*block, LITERAL("\xff\xfe")))
        return;
    reader->parser = must(XML_ParserCreate(NULL));
    XML_SetUserData(reader->parser, reader);
    XML_SetElementHandler(reader->parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader->parser, on_text);
}

/* An empty block is the end. */
static bool take_block(struct sitemap_reader *reader, struct slice block) {
    const bool is_last = block.length == 0;
    if (!reader->has_begun)
        begin(reader, &block);
    if (reader->parser != NULL)
        return XML_Parse(reader->parser, block.data, (int)block.length, is_last) == XML_STATUS_OK ||
               (!reader->has_failed &&
                failure(reader->err, ERROR_PLAN, "it is not well-formed XML: %s",
                        XML_ErrorString(XML_GetErrorCode(reader->parser))));
    for (size_t i = 0; i < block.length; i++) {
        if (block.data[i] != '\n' && block.data[i] != '\r' &&
            reader->address.length <= LONGEST_ADDRESS)
            buffer_add_char(&reader->address, block.data[i]);
        else if (!hand_on(reader))
            return false;
        reader->line += block.data[i] == '\n';
    }
    return !is_last || hand_on(reader);
}

bool sitemap_read(int file, const char *name, sitemap_handler *handler, void *context,
                  struct error *err) {
    struct sitemap_reader reader = {handler, context, .err = err};
    SCOPED(buffer) block = {0};
    lseek(file, 0, SEEK_SET);
    gzFile input = must(gzdopen(file, "r"));
    bool ok = true;
    for (int count = 1, total = 0, status; ok && count > 0;) {
        count = gzread(input, buffer_reserve(&block, BLOCK), BLOCK);
        gzerror(input, &status);
        total += count;
        ok = status != Z_OK
                 ? failure(err, ERROR_PLAN, "it cannot be read, or its gzip is damaged or cut off")
             : total > SITEMAP_MOST_BYTES
                 ? failure(err, ERROR_PLAN, "a sitemap has at most 50 MiB")
                 : take_block(&reader, (struct slice){block.data, (size_t)count});
    }
    const uint64_t line = reader.parser != NULL ? XML_GetCurrentLineNumber(reader.parser) : 1U;
    if (!ok && err->kind == ERROR_PLAN)
        error_place(err, (struct place){name, (uint32_t)(reader.line + line), 0});
    XML_ParserFree(reader.parser);
    gzclose(input);
    buffer_free(&reader.address);
    buffer_free(&reader.priority);
    return ok;
}
