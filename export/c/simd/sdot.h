/* AArch64 with dot products of bytes, as Cortex-A55 and A76 have. */
#if TRY_SDOT
#include <sys/auxv.h>
#ifdef __clang__
#define SDOT_TARGET "dotprod"
#else
#define SDOT_TARGET "arch=armv8.2-a+dotprod"
#endif
KERNEL int has_sdot(void) { return (getauxval(AT_HWCAP) & (1 << 20)) != 0; } /* HWCAP_ASIMDDP */
#endif

/* == for convolve_run == */
/* A register holds the four channels of one position. `sdot` takes signed bytes, so each input is 128 less. */
SDOT_KERNEL INLINED void tile_sdot(const OutputGroup *group, int32_t x, int32_t length, int32_t left)
{
    const int8x16_t flip = vdupq_n_s8(-128);
    const uint8_t *source = group->source + 4 * x;
    const int32x4_t shifts =
        vnegq_s32(vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load_word(group->shifts)))))));
    int32x4_t sums[20], lacking = vnegq_s32(vld1q_s32(group->biases));
    UNROLLED for (int32_t at = 0; at < length; at += 2) {
        sums[at] = sums[at + 1] = vdupq_n_s32(0);
    }
    for (ptrdiff_t block = 0; block < group->blocks; block++) {
        const int8x16_t weights = vld1q_s8(group->weights + 16 * block);
        const uint8_t *from = source + group->offsets[group->taps[block]];
        lacking = vdotq_s32(lacking, weights, flip);
        UNROLLED for (int32_t at = 0; at < length; at += 4) {
            const int8x16_t values = veorq_s8(vreinterpretq_s8_u8(vld1q_u8(from + 4 * at)), flip);
            sums[at] = vdotq_laneq_s32(sums[at], weights, values, 0);
            sums[at + 1] = vdotq_laneq_s32(sums[at + 1], weights, values, 1);
            sums[at + 2] = vdotq_laneq_s32(sums[at + 2], weights, values, 2);
            sums[at + 3] = vdotq_laneq_s32(sums[at + 3], weights, values, 3);
        }
    }
    UNROLLED for (int32_t at = 0; at < length; at += 4) {
        uint8_t *to = group->out + 4 * (x + at);
        int16x8_t halves[2];
        uint8x16_t bytes;
        UNROLLED for (int32_t half = 0; half < 2; half++) {
            const int16x4_t first = vqmovn_s32(vshlq_s32(vsubq_s32(sums[at + 2 * half], lacking), shifts));
            halves[half] = vqmovn_high_s32(first, vshlq_s32(vsubq_s32(sums[at + 2 * half + 1], lacking), shifts));
        }
        if (group->added) {
            bytes = vld1q_u8(group->added + 4 * (x + at));
            halves[0] = vqaddq_s16(halves[0], vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(bytes))));
            halves[1] = vqaddq_s16(halves[1], vreinterpretq_s16_u16(vmovl_high_u8(bytes)));
        }
        bytes = vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1]);
        if (left - at >= 4) {
            vst1q_u8(to, bytes);
        }
        for (int32_t word = 0; left - at < 4 && word < left - at; word++) {
            const uint32_t own = vgetq_lane_u32(vreinterpretq_u32_u8(bytes), 0);
            COPY_BYTES(to + 4 * word, &own, 4);
            bytes = vextq_u8(bytes, bytes, 4);
        }
    }
}

/* == convolve_run == */
    FOR_EACH_TILE(tile_sdot, 20, 12)
