#ifdef __GNUC__
#define ALIGNED __attribute__((aligned(32)))
#define KERNEL static inline __attribute__((unused)) /* each instruction set does without some helpers */
#define INLINED __attribute__((always_inline))       /* so that constant arguments shape its loops */
#define COPY_BYTES __builtin_memcpy                  /* freestanding targets have no string.h */
KERNEL uint32_t load_word(const void *bytes)
{
    uint32_t word;
    COPY_BYTES(&word, bytes, 4);
    return word;
}
#else
#define ALIGNED
#define KERNEL static inline
#define INLINED
#endif

#if defined(__clang__)
#define COMPILER_FROM(gcc, clang) (__clang_major__ >= (clang))
#define UNROLLED _Pragma("unroll")
#elif __GNUC__ >= 8
#define COMPILER_FROM(gcc, clang) (__GNUC__ >= (gcc))
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define COMPILER_FROM(gcc, clang) (__GNUC__ >= (gcc))
#define UNROLLED
#endif

/* Where a group of `lanes` starts, so that the last one overlaps the one before and ends with the row. */
#define OVERLAPPING(next, count, lanes) ((next) < (count) - (lanes) ? (next) : (count) - (lanes))

/* == for convert_rgb == */
/* The pixels that a body has not `done`, which is an even number. */
#define CONVERT_REST(body, done) \
    body(luma + (done), cb + (done) / 2, cr + (done) / 2, pixels + (done) * step, step, red, count - (done), coloured)

/* == for convolve_run == */
/* One output group of a run. `added` is null if the layer adds nothing. */
typedef struct {
    uint8_t *out;
    const uint8_t *added, *source;
    const int32_t *offsets;
    int32_t blocks;
    const uint16_t *taps;
    const int8_t *weights;
    const int32_t *biases;
    const uint8_t *shifts;
} OutputGroup;

#define OUTPUT_GROUP(group) \
    {out + (group) * plane, added_plane > 0 ? added + (group) * added_plane : NULL, source, offsets, \
     bounds[(group) + 1] - bounds[group], taps + bounds[group], weights + 16 * bounds[group], biases + 4 * (group), \
     shifts + 4 * (group)}

/* Runs `tile` for every group, on `wide` positions at a time while they last, and then on `narrow` ones. A tile's
 * inputs stay in the cache for all groups. */
#define FOR_EACH_TILE(tile, wide, narrow) \
    for (int32_t x = 0, step; x < count; x += step) { \
        step = count - x >= (wide) ? (wide) : (narrow); \
        for (int32_t group = 0; group < groups; group++) { \
            const OutputGroup own = OUTPUT_GROUP(group); \
            if (count - x >= (wide)) { \
                tile(&own, x, wide, wide); \
            } else { \
                tile(&own, x, narrow, count - x); \
            } \
        } \
    }

/* A tile makes `length` positions from `x`, and stores those of them that are `left` in the run. */
KERNEL INLINED void tile_plain(const OutputGroup *group, int32_t x, int32_t length, int32_t left)
{
    int32_t sums[3][4];
    UNROLLED for (int32_t at = 0; at < 4 * length; at++) {
        sums[at / 4][at % 4] = group->biases[at % 4];
    }
    for (int32_t block = 0; block < group->blocks; block++) {
        const uint8_t *values = group->source + group->offsets[group->taps[block]] + 4 * x;
        const int8_t *weights = group->weights + 16 * block;
        UNROLLED for (int32_t input = 0; input < 4; input++) {
            UNROLLED for (int32_t at = 0; at < 4 * length; at++) {
                sums[at / 4][at % 4] += weights[4 * (at % 4) + input] * values[at / 4 * 4 + input];
            }
        }
    }
    (void)left; /* the narrow tile has one position */
    UNROLLED for (int32_t at = 0; at < 4 * length; at++) {
        const int32_t value = (sums[at / 4][at % 4] >> group->shifts[at % 4]) + (group->added ? group->added[4 * x + at] : 0);
        group->out[4 * x + at] = (uint8_t)(value < 0 ? 0 : value > 255 ? 255 : value);
    }
}

/* == convolve_run == */
    FOR_EACH_TILE(tile_plain, 3, 1)
