/* From a key's cells to its names in Redis, and back. With the template "p:{id}", the cell 7 gives
 * the key "p:7". With `copies: 2`, its names are "p:7:1" and "p:7:2"; otherwise it is its own. */
#pragma once

#include "key/template.h"

/* Adds the key to `out`. Items carry it, so that it is built once however many copies it has. */
void key_name(const struct template *tpl, const struct slice *cells, struct buffer *out);
/* The name of copy number `index`, from 0. It is `key` itself if `copies` is 0. */
struct slice key_copy_name(struct slice key, uint64_t copies, size_t index, struct buffer *scratch);
/* Takes a whole name apart. `pieces` point into `name`, and are valid only for MATCH_ONE. */
enum template_match key_name_pieces(const struct template *tpl, uint64_t copies, struct slice name,
                                    struct slice *pieces);

enum recovery {
    RECOVERED,
    RECOVERY_HASHED,  /* a column is in the key only as a digest */
    RECOVERY_MISSPELT /* the filters never give these pieces */
};

/* Finds cells that give `pieces`; what `lower` took stays lost. The cells point into `scratch`. */
enum recovery key_recover_cells(const struct template *tpl, const struct slice *pieces,
                                struct slice *cells, struct buffer *scratch);
/* Shortens a name to its key, and sets `copy` from 1, or to 0. False if it names no copy. */
bool key_copy_split(struct slice *name, uint64_t copies, uint64_t *copy);
