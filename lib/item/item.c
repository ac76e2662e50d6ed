#include "item/item.h"

#include "protocol/resp.h"

enum { ITEMS_A_POLL = 4096 };

struct __attribute__((packed, may_alias)) header {
    uint8_t kind;
    uint64_t any;
    uint32_t words, key, parts, value;
};

/* HAS_DIGEST is added to the kind of an item whose `row_digest` follows its value. */
enum { HAS_DIGEST = 0x40 };

size_t item_bytes(const struct item *item) {
    size_t bytes = item->words == 0 ? item->value.length : 0;
    struct slice rest = item->value;
    for (uint32_t i = 0; i < item->words; i++)
        bytes += resp_take(&rest).length;
    return bytes;
}

static struct slice digest_bytes(const struct item *item) {
    return (struct slice){(const char *)&item->row_digest,
                          item->row_digest != 0 ? sizeof item->row_digest : 0};
}

static size_t packed_size(const struct item *item) {
    return sizeof(struct header) + item->key.length + item->parts.length + item->value.length +
           digest_bytes(item).length;
}

static char *put(char *room, struct slice bytes) {
    return bytes.length > 0 ? mempcpy(room, bytes.data, bytes.length) : room;
}

static struct header header_of(const struct item *item) {
    return (struct header){(uint8_t)(item->kind | (item->row_digest != 0 ? HAS_DIGEST : 0)),
                           item->any,
                           item->words,
                           (uint32_t)item->key.length,
                           (uint32_t)item->parts.length,
                           (uint32_t)item->value.length};
}

static void pack(const struct item *item, char *room) {
    *(struct header *)room = header_of(item);
    room += sizeof(struct header);
    put(put(put(put(room, item->key), item->parts), item->value), digest_bytes(item));
}

/* Field by field: building the struct elsewhere and copying it stalls the processor. */
static void unpack(const char *bytes, enum key_state state, struct item *item) {
    const struct header *header = (const struct header *)bytes;
    item->kind = header->kind & (HAS_DIGEST - 1);
    item->state = state;
    item->words = header->words;
    item->any = header->any;
    item->row_digest = 0;
    item->key = (struct slice){bytes + sizeof *header, header->key};
    item->parts = (struct slice){item->key.data + header->key, header->parts};
    item->value = (struct slice){item->parts.data + header->parts, header->value};
    if ((header->kind & HAS_DIGEST) != 0)
        memcpy(&item->row_digest, item->value.data + header->value, sizeof item->row_digest);
}

bool item_store(struct spool *spool, const struct item *item, struct error *err) {
    if (item->value.length >= BUFFER_LARGE) {
        const struct header header = header_of(item);
        const struct slice pieces[] = {{(const char *)&header, sizeof header},
                                       item->key,
                                       item->parts,
                                       item->value,
                                       digest_bytes(item)};
        return spool_write(spool, pieces, LENGTH(pieces), err);
    }
    char *room = spool_append(spool, packed_size(item), err);
    if (room != NULL)
        pack(item, room);
    return room != NULL;
}

bool item_store_in(void *spool, const struct item *item, struct error *err) {
    return item_store(spool, item, err);
}

bool item_load(struct spool *spool, uint64_t *offset, struct item *item, struct error *err) {
    struct slice record;
    if (!spool_read(spool, offset, &record, err))
        return false;
    unpack(record.data, KEY_UNKNOWN, item);
    return true;
}

bool items_visit(struct spool *spool, struct loop *loop, item_handler *handler, void *context,
                 struct error *err) {
    struct item item;
    for (uint64_t offset = 0, count = 1; offset < spool_size(spool); count++)
        if (!item_load(spool, &offset, &item, err) || !handler(context, &item, err) ||
            (count % ITEMS_A_POLL == 0 && !loop_wait(loop, 0, err)))
            return false;
    spool_trim(spool);
    return true;
}

void page_add(struct page *page, const struct item *item) {
    page->slots = grow(page->slots, page->count, &page->capacity, sizeof *page->slots);
    page->slots[page->count++] =
        (struct page_slot){.offset = (uint32_t)page->bytes.length, .state = item->state};
    pack(item, buffer_reserve(&page->bytes, packed_size(item)));
    page->bytes.length += packed_size(item);
}

struct item page_item(const struct page *page, size_t index) {
    struct item item;
    unpack(page->bytes.data + page->slots[index].offset, page->slots[index].state, &item);
    return item;
}

static uint64_t order_of(struct slice parts, bool numeric) {
    uint64_t order = 0;
    if (numeric)
        for (const char *digit = parts.data; *digit >= '0'; digit++)
            order = order * 10 + (uint64_t)(*digit - '0');
    else
        for (size_t i = 0; i < sizeof order; i++)
            order = order << 8 | (i < parts.length ? (unsigned char)parts.data[i] : 0U);
    return order;
}

/* Equals keep their order. */
static int in_order(const void *a, const void *b) {
    const struct page_slot *one = a, *other = b;
    return one->order != other->order
               ? (one->order > other->order ? 1 : -1)
               : (one->offset > other->offset) - (one->offset < other->offset);
}

void page_sort(struct page *page, bool numeric) {
    for (size_t i = 0; i < page->count; i++)
        page->slots[i].order = order_of(page_item(page, i).parts, numeric);
    qsort(page->slots, page->count, sizeof *page->slots, in_order);
}

void page_clear(struct page *page) {
    buffer_reset(&page->bytes);
    page->count = 0;
}

void page_free(struct page *page) {
    buffer_free(&page->bytes);
    free(page->slots);
    *page = (struct page){0};
}
