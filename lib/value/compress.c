#include "value/compress.h"

#include <lz4frame.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

const char *const compression_names[] = {"none", "zlib", "gzip", "zstd", "lz4", NULL};

enum { GZIP_WRAPPER = 16, EITHER_WRAPPER = 32, DEFLATE_MEMORY = 8, STEP = 64 * 1024 };

/* Setting a compressor up costs more than compressing a row, so each thread keeps its own. */
static void add_deflated(bool as_gzip, struct slice plain, struct buffer *packed) {
    static _Thread_local z_stream streams[2];
    z_stream *stream = &streams[as_gzip];
    if (deflateReset(stream) != Z_OK && deflateInit2(stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                                                     MAX_WBITS + (as_gzip ? GZIP_WRAPPER : 0),
                                                     DEFLATE_MEMORY, Z_DEFAULT_STRATEGY) != Z_OK)
        must(NULL);
    stream->next_in = (const Bytef *)plain.data;
    stream->avail_in = (uInt)plain.length;
    stream->avail_out = (uInt)deflateBound(stream, plain.length);
    stream->next_out = (Bytef *)buffer_reserve(packed, stream->avail_out);
    deflate(stream, Z_FINISH);
    packed->length = stream->total_out;
}

static void add_zstd(struct slice plain, struct buffer *packed) {
    static _Thread_local ZSTD_CCtx *context;
    if (context == NULL)
        context = must(ZSTD_createCCtx());
    const size_t room = ZSTD_compressBound(plain.length);
    packed->length = ZSTD_compressCCtx(context, buffer_reserve(packed, room), room, plain.data,
                                       plain.length, ZSTD_CLEVEL_DEFAULT);
    must(ZSTD_isError(packed->length) ? NULL : packed); /* with this room, only memory can fail */
}

static void add_lz4(struct slice plain, struct buffer *packed) {
    const LZ4F_preferences_t preferences = {.frameInfo.contentSize = plain.length};
    const size_t room = LZ4F_compressFrameBound(plain.length, &preferences);
    packed->length = LZ4F_compressFrame(buffer_reserve(packed, room), room, plain.data,
                                        plain.length, &preferences);
    must(LZ4F_isError(packed->length) ? NULL : packed);
}

void compress_tail(enum compression kind, struct buffer *out, size_t start) {
    if (kind == COMPRESS_NONE)
        return;
    const struct slice plain = slice_from(buffer_slice(out), start);
    SCOPED(buffer) packed = {0};
    if (kind == COMPRESS_ZSTD)
        add_zstd(plain, &packed);
    else if (kind == COMPRESS_LZ4)
        add_lz4(plain, &packed);
    else
        add_deflated(kind == COMPRESS_GZIP, plain, &packed);
    out->length = start;
    buffer_add(out, buffer_slice(&packed));
}

static bool inflate_all(int window_bits, struct slice bytes, struct buffer *plain) {
    z_stream stream = {.next_in = (const Bytef *)bytes.data, .avail_in = (uInt)bytes.length};
    int status = inflateInit2(&stream, window_bits);
    while (status == Z_OK && plain->length <= DECODE_MAX_BYTES) {
        stream.next_out = (Bytef *)buffer_reserve(plain, STEP);
        stream.avail_out = STEP;
        status = inflate(&stream, Z_NO_FLUSH);
        plain->length = stream.total_out;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static bool unzstd_all(struct slice bytes, struct buffer *plain) {
    ZSTD_DCtx *context = must(ZSTD_createDCtx());
    ZSTD_inBuffer in = {bytes.data, bytes.length, 0};
    size_t status;
    ZSTD_outBuffer step;
    do {
        step = (ZSTD_outBuffer){buffer_reserve(plain, STEP), STEP, 0};
        status = ZSTD_decompressStream(context, &step, &in);
        plain->length += step.pos;
    } while (status != 0 && !ZSTD_isError(status) && step.pos > 0 &&
             plain->length <= DECODE_MAX_BYTES);
    ZSTD_freeDCtx(context);
    return status == 0;
}

static bool unlz4_all(struct slice bytes, struct buffer *plain) {
    LZ4F_dctx *context = NULL;
    LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
    size_t status, made;
    do {
        size_t taken = bytes.length;
        made = STEP;
        status = LZ4F_decompress(must(context), buffer_reserve(plain, STEP), &made, bytes.data,
                                 &taken, NULL);
        plain->length += made;
        bytes = slice_from(bytes, taken);
    } while (status != 0 && !LZ4F_isError(status) && made > 0 && plain->length <= DECODE_MAX_BYTES);
    LZ4F_freeDecompressionContext(context);
    return status == 0;
}

enum compression decompress(struct slice bytes, struct arena *arena, struct slice *plain) {
    SCOPED(buffer) whole = {0};
    const bool is_zlib = bytes.length > 2 && bytes.data[0] == 0x78 &&
                         (0x7800 + (unsigned char)bytes.data[1]) % 31 == 0;
    enum compression kind = COMPRESS_NONE;
    if ((is_zlib || slice_starts(bytes, LITERAL("\x1f\x8b"))) &&
        inflate_all(MAX_WBITS + EITHER_WRAPPER, bytes, &whole))
        kind = is_zlib ? COMPRESS_ZLIB : COMPRESS_GZIP;
    else if (slice_starts(bytes, LITERAL("\x28\xb5\x2f\xfd")) && unzstd_all(bytes, &whole))
        kind = COMPRESS_ZSTD;
    else if (slice_starts(bytes, LITERAL("\x04\x22\x4d\x18")) && unlz4_all(bytes, &whole))
        kind = COMPRESS_LZ4;
    *plain = kind != COMPRESS_NONE ? buffer_move(&whole, arena) : bytes;
    return kind;
}

bool decompress_bare_deflate(struct slice bytes, struct arena *arena, struct slice *plain) {
    struct buffer whole = {0};
    const bool ok = inflate_all(-MAX_WBITS, bytes, &whole);
    *plain = buffer_move(&whole, arena);
    return ok;
}
