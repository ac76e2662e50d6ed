#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <openssl/evp.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

bool base64_decode(struct slice text, struct buffer *out) {
    text = slice_trim(text);
    if (text.length == 0)
        return true;
    /* OpenSSL reads padding as zeros, wherever it stands. */
    const char *first = memchr(text.data, '=', text.length);
    const size_t padding = first != NULL ? (size_t)(text.data + text.length - first) : 0;
    if (text.length > INT_MAX || padding > 2 || (padding == 2 && first[1] != '='))
        return false;
    const int length = EVP_DecodeBlock((unsigned char *)buffer_reserve(out, text.length),
                                       (const unsigned char *)text.data, (int)text.length);
    if (length < 0)
        return false;
    out->length += (size_t)length - padding;
    return true;
}

bool base64_decode_in(struct arena *arena, struct slice text, struct slice *bytes) {
    SCOPED(buffer) decoded = {0};
    const bool ok = base64_decode(text, &decoded);
    *bytes = arena_slice(arena, buffer_slice(&decoded));
    return ok;
}

void base64_encode(struct slice bytes, struct buffer *out) {
    unsigned char *room = (unsigned char *)buffer_reserve(out, base64_room(bytes.length));
    out->length +=
        (size_t)EVP_EncodeBlock(room, (const unsigned char *)bytes.data, (int)bytes.length);
}

struct shown show(const char *format, ...) {
    struct shown shown;
    FORMAT_INTO(shown.text, format);
    return shown;
}

struct slice text_prefix(struct slice text, size_t limit) {
    size_t kept = MIN(text.length, limit);
    while (kept < text.length && kept > 0 && kept + 3 > limit && (text.data[kept] & 0xc0) == 0x80)
        kept--;
    return (struct slice){text.data, kept};
}

void text_replace(struct buffer *buffer, struct slice old, struct slice with) {
    struct slice rest = buffer_slice(buffer);
    if (slice_find(rest, old) == NULL)
        return;
    struct buffer replaced = {0};
    for (const char *at; (at = slice_find(rest, old)) != NULL;) {
        buffer_add(&replaced, (struct slice){rest.data, (size_t)(at - rest.data)});
        buffer_add(&replaced, with);
        rest = slice_from(rest, (size_t)(at - rest.data) + old.length);
    }
    buffer_add(&replaced, rest);
    buffer_free(buffer);
    *buffer = replaced;
}

static struct {
    const char **at;
    size_t count, capacity;
    struct arena arena;
} secrets;

void text_keep_secret(struct slice secret) {
    APPEND(secrets.at, secrets.count, secrets.capacity, arena_slice(&secrets.arena, secret).data);
}

struct slice text_without_secrets(struct slice bytes, struct buffer *scratch) {
    FOR_EACH (secret, secrets.at, secrets.count) {
        if (slice_find(bytes, slice_of(*secret)) == NULL)
            continue;
        if (bytes.data != scratch->data)
            buffer_set(scratch, bytes);
        text_replace(scratch, slice_of(*secret), LITERAL("***"));
        bytes = buffer_slice(scratch);
    }
    return bytes;
}

struct shown show_quoted(struct slice bytes) {
    SCOPED(buffer) quoted = {0}, scratch = {0};
    bytes = text_without_secrets(bytes, &scratch); /* before a cut can split one */
    size_t kept = MIN(bytes.length, 120);
    for (;; kept--) {
        quoted.length = 0;
        text_add_quoted(&quoted, text_prefix(bytes, kept));
        if (quoted.length < 160)
            break;
    }
    return show("%s%s", buffer_text(&quoted), kept < bytes.length ? "..." : "");
}

struct shown in_quotes(const char *text) {
    return show_quoted(slice_of(text));
}

struct shown show_count(uint64_t count) {
    char room[DIGITS_MAX];
    const struct slice digits = decimal(count, room);
    struct shown shown = {0};
    for (size_t i = 0, at = 0; i < digits.length; i++) {
        if (i > 0 && (digits.length - i) % 3 == 0)
            shown.text[at++] = ',';
        shown.text[at++] = digits.data[i];
    }
    return shown;
}

struct shown show_counted(uint64_t count, const char *noun) {
    return show("%s %s%s", show_count(count).text, noun, count == 1 ? "" : "s");
}

struct shown show_share(double share) {
    return show("%g%%", round(share * 1000) / 10);
}

struct shown show_size(double bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024)
        return show("%.0f B", bytes);
    size_t unit = 0;
    for (bytes /= 1024; bytes >= 1024 && unit + 1 < LENGTH(units); unit++)
        bytes /= 1024;
    return show("%.1f %s", bytes, units[unit]);
}

struct shown show_duration(double seconds) {
    if (seconds > 0 && seconds < 0.9995)
        return show("%.3gms", seconds * 1000);
    if (seconds < 60)
        return show("%gs", round(seconds * 10) / 10);
    static const struct {
        uint64_t seconds;
        char name;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    struct shown shown = {0};
    uint64_t left = (uint64_t)llround(seconds);
    for (size_t i = 0; i < LENGTH(units); i++) {
        if (left >= units[i].seconds)
            shown = show("%s%" PRIu64 "%c", shown.text, left / units[i].seconds, units[i].name);
        left %= units[i].seconds;
    }
    return shown;
}

struct shown show_moment(int64_t unix_time) {
    struct shown shown = {0};
    struct tm parts;
    if (gmtime_r(&(time_t){unix_time}, &parts) != NULL)
        strftime(shown.text, sizeof shown.text, "%FT%TZ", &parts);
    return shown;
}

/* The length of the character that starts `bytes`, or 0 if there is none. */
static size_t decode(struct slice bytes, wchar_t *character) {
    *character = (unsigned char)bytes.data[0];
    if (*character < 0x80)
        return *character != 0;
    const size_t length = mbrtowc(character, bytes.data, bytes.length, &(mbstate_t){0});
    return length <= 4 && *character <= 0x10ffff ? length : 0;
}

bool text_is_valid(struct slice bytes) {
    while (bytes.length > 0 && (signed char)bytes.data[0] > 0) /* plain ASCII needs no decoding */
        bytes = slice_from(bytes, 1);
    wchar_t character;
    for (size_t length; bytes.length > 0; bytes = slice_from(bytes, length))
        if ((length = decode(bytes, &character)) == 0)
            return false;
    return true;
}

static const char escaped_bytes[] = "\n\r\t\a\b", escape_letters[] = "nrtab";

static void add_escaped(struct buffer *out, struct slice bytes, bool is_quoted) {
    for (size_t length; bytes.length > 0; bytes = slice_from(bytes, length)) {
        wchar_t character;
        length = decode(bytes, &character);
        /* U+FFFE and U+FFFF are UTF-8, but XML may not hold them. */
        if (length > 0 && !iswcntrl((wint_t)character) && (character | 1) != 0xffff) {
            if (is_quoted && (character == '"' || character == '\\'))
                buffer_add_char(out, '\\');
            buffer_add(out, (struct slice){bytes.data, length});
            continue;
        }
        length = 1;
        const char *known = memchr(escaped_bytes, bytes.data[0], sizeof escaped_bytes - 1);
        if (known != NULL)
            buffer_printf(out, "\\%c", escape_letters[known - escaped_bytes]);
        else
            buffer_printf(out, "\\x%02x", (unsigned char)bytes.data[0]);
    }
}

void text_add_printable(struct buffer *out, struct slice bytes) {
    SCOPED(buffer) scratch = {0};
    add_escaped(out, text_without_secrets(bytes, &scratch), false);
}

void text_add_quoted(struct buffer *out, struct slice bytes) {
    buffer_add_char(out, '"');
    add_escaped(out, bytes, true);
    buffer_add_char(out, '"');
}

void text_add_hex(struct buffer *out, struct slice bytes) {
    for (size_t i = 0; i < bytes.length; i++) {
        buffer_add_char(out, "0123456789abcdef"[(unsigned char)bytes.data[i] >> 4]);
        buffer_add_char(out, "0123456789abcdef"[bytes.data[i] & 0xf]);
    }
}

void text_add_uuid(struct buffer *out, struct slice bytes) {
    static const size_t groups[] = {4, 2, 2, 2, 6};
    for (size_t i = 0; i < LENGTH(groups); bytes = slice_from(bytes, groups[i++])) {
        buffer_add(out, i > 0 ? LITERAL("-") : LITERAL(""));
        text_add_hex(out, (struct slice){bytes.data, groups[i]});
    }
}

int hex_value(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    const int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

int hex_byte(struct slice text) {
    if (text.length < 2 || hex_value(text.data[0]) < 0 || hex_value(text.data[1]) < 0)
        return -1;
    return hex_value(text.data[0]) * 16 + hex_value(text.data[1]);
}

bool text_unquote(struct slice *rest, struct buffer *out) {
    const char *text = rest->data;
    for (size_t at = 1; at < rest->length; at++) {
        char byte = text[at];
        if (byte == '"') {
            *rest = slice_from(*rest, at + 1);
            return true;
        }
        if (byte == '\\' && at + 1 < rest->length) {
            byte = text[++at];
            const char *known = memchr(escape_letters, byte, sizeof escape_letters - 1);
            if (known != NULL) {
                byte = escaped_bytes[known - escape_letters];
            } else if (byte == 'x' && hex_byte(slice_from(*rest, at + 1)) >= 0) {
                byte = (char)hex_byte(slice_from(*rest, at + 1));
                at += 2;
            }
        }
        buffer_add_char(out, byte);
    }
    return false;
}

size_t text_width(const char *text) {
    size_t width = 0;
    for (struct slice rest = slice_of(text); rest.length > 0;) {
        wchar_t character;
        const size_t length = decode(rest, &character);
        width += (size_t)MAX(wcwidth(character), 0);
        rest = slice_from(rest, MAX(length, 1));
    }
    return width;
}

size_t text_distance(const char *a, const char *b) {
    size_t row[64];
    const size_t width = strnlen(b, LENGTH(row) - 1), height = strnlen(a, LENGTH(row));
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; i < height; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            const size_t replace =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

/* Replaces [from, to) with at most three stars, and returns where they end. */
static char *replace_with_stars(char *from, const char *to) {
    const size_t stars = MIN((size_t)(to - from), 3);
    memmove(from + stars, to, strlen(to) + 1);
    return (char *)memset(from, '*', stars) + stars;
}

/* As in libpq's key=value form: a value may be in quotes, and a backslash escapes any byte. */
static const char *value_end(const char *value) {
    const bool is_quoted = *value == '\'';
    const char *at = value + is_quoted;
    while (*at != '\0' && strchr(is_quoted ? "'" : " &\"", *at) == NULL)
        at += at[0] == '\\' && at[1] != '\0' ? 2 : 1;
    return at;
}

void text_hide_secrets(char *text) {
    char *scheme = strstr(text, "://");
    const char *last_at = scheme != NULL ? strrchr(scheme, '@') : NULL;
    /* Leave prose alone, such as "begins with postgresql:// ... write @ as %40". */
    if (last_at != NULL && !(scheme[3] == ' ' && last_at[-1] == ' ' && last_at[1] == ' '))
        replace_with_stars(scheme + 3, last_at);
    for (char *at = text; (at = strcasestr(at, "password")) != NULL;) {
        at += strlen("password");
        at += strspn(at, " ");
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, " ");
        at = replace_with_stars(at, value_end(at));
    }
}
