/* value.command: the application's own encoder. A source gives such a tier's rows as JSON, and
 * they pass through here on their way to a sink. So write.recheck compares rows, and never the
 * encoder's bytes, which may differ from call to call. */
#pragma once

#include "item/item.h"
#include "plan/plan.h"

/* The program starts with the first row, and runs until value_command_free. */
struct value_command *value_command_create(const struct plan *plan, const struct tier *tier);

/* Given NULL, all but value_command_add do nothing. */
void value_command_free(struct value_command *command);
/* Fails with ERROR_PLAN if there is no such program. */
bool value_command_check(const struct value_command *command, struct error *err);

/* Between these two calls the command belongs to one thread. `handler` gets every item that was
 * added, in order: a value encoded or as a bad row, and any other as it was. */
void value_command_begin(struct value_command *command, struct loop *loop, item_handler *handler,
                         void *context);
void value_command_end(struct value_command *command); /* drops what was not flushed */
/* Both may wait, and call the handler. */
bool value_command_add(struct value_command *command, const struct item *item, struct error *err);
bool value_command_flush(struct value_command *command, struct error *err);
