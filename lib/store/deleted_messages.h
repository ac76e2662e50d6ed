/* Keeps a stream's pending entries whose messages were deleted. XCLAIM takes only a message that
 * exists, so an empty one is added in its place, and deleted at the end. */
#pragma once

#include "base/bytes.h"

/* `commands` build a stream, as in store/store.h. Returns how many words were added. */
size_t deleted_messages_add(struct buffer *commands);
