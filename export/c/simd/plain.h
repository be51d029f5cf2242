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

#ifdef __GNUC__
#define SETTLED(sum) __asm__ volatile("" : "+r"(sum) : : "memory") /* or compilers load all first, and then spill it */
#else
#define SETTLED(sum) (void)(sum)
#endif
#ifdef __arm__
#define PLAIN_TILE 2 /* positions, whose sums must fit the registers */
#else
#define PLAIN_TILE 3
#endif

/* A tile makes `length` positions from `x`, and stores those of them that are `left` in the run. */
KERNEL INLINED void tile_plain(const OutputGroup *group, int32_t x, int32_t length, int32_t left)
{
    const int8_t *weights = group->weights;
    const uint8_t *source = group->source + 4 * x;
    int32_t sums[PLAIN_TILE][4];
    UNROLLED for (int32_t at = 0; at < 4 * length; at++) {
        sums[at / 4][at % 4] = group->biases[at % 4];
    }
    for (const uint16_t *tap = group->taps; tap != group->taps + group->blocks; tap++, weights += 16) {
        const uint8_t *values = source + group->offsets[*tap];
        UNROLLED for (int32_t input = 0; input < 4; input++) {
            int32_t own[PLAIN_TILE];
            UNROLLED for (int32_t at = 0; at < length; at++) {
                own[at] = values[4 * at + input];
            }
            UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
                const int32_t weight = weights[4 * channel + input];
                UNROLLED for (int32_t at = 0; at < length; at++) {
                    sums[at][channel] += weight * own[at];
                    SETTLED(sums[at][channel]);
                }
            }
        }
    }
    (void)left; /* the narrow tile has one position */
    UNROLLED for (int32_t at = 0; at < 4 * length; at++) {
        int32_t value = sums[at / 4][at % 4] >> group->shifts[at % 4];
        value += group->added ? group->added[4 * x + at] : 0;
        group->out[4 * x + at] = (uint8_t)(value < 0 ? 0 : value > 255 ? 255 : value);
    }
}

/* == convolve_run == */
    FOR_EACH_TILE(tile_plain, PLAIN_TILE, 1)
