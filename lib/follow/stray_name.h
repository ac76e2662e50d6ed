/* What a name that SCAN gave says about its row, if it is one of a tier's. */
#pragma once

#include "source/source.h"

/* From the weakest claim on a name to the strongest. */
enum stray_fit {
    FIT_NONE,
    FIT_DOUBTFUL, /* an id would hold a colon, as item:a:reviews does under item:{slug} */
    FIT_OPAQUE,   /* a digest hides a cell */
    FIT_LOOSE,    /* other cells give the same key, so a lookup that finds no row proves nothing */
    FIT_EXACT,
};

/* Zero is ready for use. The slices last until the next call. */
struct stray_name {
    enum stray_fit fit;
    struct slice key;
    struct slice cells[TEMPLATE_MAX_NAMES]; /* unless it is FIT_NONE or FIT_OPAQUE */
    struct buffer recovered, spelled;
};

/* `key` has no copy number. With `ids_have_colons`, no name is doubtful. */
enum stray_fit stray_name_read(struct stray_name *name, const struct source *source,
                               struct slice key, bool ids_have_colons);
void stray_name_free(struct stray_name *name);

/* Whether a row's cells put a colon into a text id. */
bool stray_row_has_colon(const struct source *source, const struct slice *cells);
/* Whether the name is a rebuild lock or a Bloom filter of the plan. */
bool stray_name_is_reserved(const struct plan *plan, struct slice name);
