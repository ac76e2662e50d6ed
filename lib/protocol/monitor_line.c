#include "protocol/monitor_line.h"

#include "base/text.h"

#include <strings.h>

size_t monitor_keys_read_by(const char *command) {
    static const char *const of_one[] = {"get",
                                         "hget",
                                         "hgetall",
                                         "hmget",
                                         "getex",
                                         "getrange",
                                         "strlen",
                                         "getbit",
                                         "bitcount",
                                         "hkeys",
                                         "hvals",
                                         "hlen",
                                         "hexists",
                                         "hscan",
                                         "hrandfield",
                                         "lrange",
                                         "lindex",
                                         "llen",
                                         "lpos",
                                         "smembers",
                                         "sismember",
                                         "smismember",
                                         "scard",
                                         "srandmember",
                                         "sscan",
                                         "zrange",
                                         "zrevrange",
                                         "zrangebyscore",
                                         "zrevrangebyscore",
                                         "zrangebylex",
                                         "zrevrangebylex",
                                         "zscore",
                                         "zmscore",
                                         "zrank",
                                         "zrevrank",
                                         "zcard",
                                         "zcount",
                                         "zscan",
                                         "xrange",
                                         "xrevrange",
                                         "json.get"};
    static const char *const of_all[] = {"mget", "sinter", "sunion", "sdiff", "pfcount"};
    for (size_t i = 0; i < LENGTH(of_one); i++)
        if (strcasecmp(command, of_one[i]) == 0)
            return 1;
    for (size_t i = 0; i < LENGTH(of_all); i++)
        if (strcasecmp(command, of_all[i]) == 0)
            return SIZE_MAX;
    return 0;
}

static bool take_word(struct slice *rest, struct buffer *word) {
    word->length = 0;
    if (!slice_starts(*rest, LITERAL(" \"")))
        return false;
    *rest = slice_from(*rest, 1);
    return text_unquote(rest, word);
}

/* 1700000000.123456 [0 127.0.0.1:50000] "get" "key" */
bool monitor_line_read(struct slice line, struct buffer *scratch,
                       void (*on_read)(void *context, struct slice key), void *context) {
    const char *client_end = memmem(line.data, line.length, "] \"", 3);
    if (client_end == NULL)
        return false;
    struct slice rest = slice_from(line, (size_t)(client_end - line.data) + 1);
    if (!take_word(&rest, scratch))
        return false;
    for (size_t keys = monitor_keys_read_by(buffer_text(scratch));
         keys > 0 && take_word(&rest, scratch); keys--)
        on_read(context, (struct slice){buffer_text(scratch), scratch->length});
    return true;
}
