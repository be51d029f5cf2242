/* NEON, on ARMv7 and AArch64. Float sums are added in another order than in plain C. */
#include <arm_neon.h>
#ifdef __aarch64__
#define NEON_VECTORS 2 /* of 8 positions, in a tile of a convolution */
#else
#define NEON_VECTORS 1
#define vzip1q_u8(first, second) vzipq_u8(first, second).val[0]
#define vzip2q_u8(first, second) vzipq_u8(first, second).val[1]
#define vcltzq_s16(lanes) vcltq_s16(lanes, vdupq_n_s16(0))
#define vmovl_high_u16(lanes) vmovl_u16(vget_high_u16(lanes))
#define vmull_high_s8(first, second) vmull_s8(vget_high_s8(first), vget_high_s8(second))
#define vmlal_high_s8(sums, first, second) vmlal_s8(sums, vget_high_s8(first), vget_high_s8(second))
#define FOLD(type, lanes) vpadd_##type(vget_low_##type(lanes), vget_high_##type(lanes))
#define vpaddq_s32(first, second) vcombine_s32(FOLD(s32, first), FOLD(s32, second))
#define vpaddq_u32(first, second) vcombine_u32(FOLD(u32, first), FOLD(u32, second))
#ifndef __ARM_FEATURE_FMA
#define vfmaq_f32 vmlaq_f32
#endif
KERNEL int32_t vaddvq_s32(int32x4_t lanes) { return lanes[0] + lanes[1] + lanes[2] + lanes[3]; }
KERNEL float vaddvq_f32(float32x4_t lanes) { return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]); }
KERNEL float32x4_t vdivq_f32(float32x4_t dividends, float32x4_t divisors) { return dividends / divisors; }
#endif
#define LOAD_RUNS(low, high) vreinterpret_s8_u32(vset_lane_u32(load_word(high), vdup_n_u32(load_word(low)), 1))
#define ZIP_8(first, second) \
    vzip1q_u8(vcombine_u8(vld1_u8(first), vdup_n_u8(0)), vcombine_u8(vld1_u8(second), vdup_n_u8(0)))
#define DIFFERENCE_8(plus, minus, step) vreinterpretq_s16_u16(vsubq_u16(widen_8(plus, step), widen_8(minus, step)))
#define SUM_3(at) vaddq_u16(vaddq_u16(vld1q_u16(at), vld1q_u16((at) + 1)), vld1q_u16((at) + 2))
KERNEL uint16x8_t sum_9(const uint16_t *at) { return vaddq_u16(vaddq_u16(SUM_3(at), SUM_3(at + 3)), SUM_3(at + 6)); }
/* 8 pixels, 1 or 2 bytes apart, as 16-bit lanes. No byte past the last pixel is read. */
KERNEL uint16x8_t widen_8(const uint8_t *at, int32_t step)
{
    if (step == 1) {
        return vmovl_u8(vld1_u8(at));
    }
    return vcombine_u16(vand_u16(vreinterpret_u16_u8(vld1_u8(at)), vdup_n_u16(255)),
                        vshr_n_u16(vreinterpret_u16_u8(vld1_u8(at + 7)), 8));
}
KERNEL void store_halves(uint8_t *at, int32_t stride, uint8x16_t lanes)
{
    vst1_u8(at, vget_low_u8(lanes));
    vst1_u8(at + stride, vget_high_u8(lanes));
}

/* == copy_row == */
    COPY_BYTES(out, source, (size_t)count);

/* == blend_rows == */
    if (count < 16 || step > 2) {
        blend_rows_portable(out, rows, stride, step, count, weights, taps);
        return;
    }
    for (int32_t x = 0; x < count; x += 16) {
        const int32_t left = x < count - 16 ? x : count - 16; /* the last group overlaps */
        uint16x8_t low = vdupq_n_u16(0), high = low;
        for (int32_t tap = 0; tap < taps; tap++) {
            const uint8_t *row = rows + tap * stride + left * step;
            low = vmlaq_n_u16(low, widen_8(row, step), weights[tap]);
            high = vmlaq_n_u16(high, widen_8(row + 8 * step, step), weights[tap]);
        }
        vst1q_u8(out + left, vcombine_u8(vrshrn_n_u16(low, 8), vrshrn_n_u16(high, 8)));
    }

/* == transpose == */
    if (width < 8 || height < 8) {
        transpose_portable(out, out_stride, source, stride, width, height);
        return;
    }
    /* Blocks of 8x8, which overlap at the edges. Three rounds of zipping turn a block. */
    for (int32_t y = 0; y < height; y += 8) {
        for (int32_t x = 0; x < width; x += 8) {
            const int32_t top = y < height - 8 ? y : height - 8, left = x < width - 8 ? x : width - 8;
            const uint8_t *from = source + top * stride + left;
            uint8_t *to = out + left * out_stride + top;
            const uint8x16_t a = ZIP_8(from, from + 4 * stride), b = ZIP_8(from + stride, from + 5 * stride);
            const uint8x16_t c = ZIP_8(from + 2 * stride, from + 6 * stride),
                             d = ZIP_8(from + 3 * stride, from + 7 * stride);
            const uint8x16_t ac0 = vzip1q_u8(a, c), ac1 = vzip2q_u8(a, c), bd0 = vzip1q_u8(b, d), bd1 = vzip2q_u8(b, d);
            store_halves(to, out_stride, vzip1q_u8(ac0, bd0));
            store_halves(to + 2 * out_stride, out_stride, vzip2q_u8(ac0, bd0));
            store_halves(to + 4 * out_stride, out_stride, vzip1q_u8(ac1, bd1));
            store_halves(to + 6 * out_stride, out_stride, vzip2q_u8(ac1, bd1));
        }
    }

/* == plane_moments == */
    int32x4_t total = vdupq_n_s32(0), along_x = total, along_y = total;
    for (int32_t index = 0; index < count; index += 8) {
        const int16x8_t pixel = vreinterpretq_s16_u16(widen_8(pixels + index, 1));
        total = vpadalq_s16(total, pixel);
        along_x = vpadalq_s16(along_x, vmulq_s16(pixel, vmovl_s8(vld1_s8(xs + index))));
        along_y = vpadalq_s16(along_y, vmulq_s16(pixel, vmovl_s8(vld1_s8(ys + index))));
    }
    moments[0] = vaddvq_s32(total);
    moments[1] = vaddvq_s32(along_x);
    moments[2] = vaddvq_s32(along_y);

/* == subtract_plane == */
    const int16x8_t level = vdupq_n_s16((int16_t)plane[0]);
    const int16_t slope_x = (int16_t)plane[1], slope_y = (int16_t)plane[2];
    for (int32_t index = 0; index < count; index += 8) {
        const int16x8_t tilted = vmlaq_n_s16(level, vmovl_s8(vld1_s8(xs + index)), slope_x);
        const int16x8_t light = vshrq_n_s16(vmlaq_n_s16(tilted, vmovl_s8(vld1_s8(ys + index)), slope_y), 6);
        vst1_u8(out + index, vqmovun_s16(vsubq_s16(vreinterpretq_s16_u16(widen_8(pixels + index, 1)), light)));
    }

/* == mid_ranks == */
    const uint16x8_t zero = vdupq_n_u16(0);
    uint16x8_t below = zero;
    for (int32_t level = 0; level < 256; level += 8) {
        const uint16x8_t here = vld1q_u16(histogram + level);
        uint16x8_t sums = vaddq_u16(here, vextq_u16(zero, here, 7)), twice;
        sums = vaddq_u16(sums, vextq_u16(zero, sums, 6));
        sums = vaddq_u16(vaddq_u16(sums, vextq_u16(zero, sums, 4)), below);
        below = vdupq_lane_u16(vget_high_u16(sums), 3);
        twice = vsubq_u16(vaddq_u16(sums, sums), here);
        twice = vcombine_u16(vshrn_n_u32(vmull_n_u16(vget_low_u16(twice), (uint16_t)scale), 16),
                             vshrn_n_u32(vmull_n_u16(vget_high_u16(twice), (uint16_t)scale), 16));
        vst1_u8(ranks + level, vmovn_u16(twice));
    }

/* == add_edges == */
    if (count < 8 || step > 2) {
        add_edges_portable(sums, above, stride, step, count, height, threshold, polar);
        return;
    }
    for (int32_t x = 0; x < count; x += 8) {
        const int32_t left = x < count - 8 ? x : count - 8;
        /* 16-bit sums hold 128 rows of energy. */
        for (int32_t start = 0; start == 0 || start < height; start += 128) {
            const int32_t end = start + 128 < height ? start + 128 : height;
            const uint16x8_t zero = vdupq_n_u16(0);
            uint16x8_t totals[8] = {zero, zero, zero, zero, zero, zero, zero, zero};
            for (int32_t y = start; y < end; y++) {
                const uint8_t *top = above + y * stride + left * step, *middle = top + stride,
                              *bottom = middle + stride;
                const int16x8_t falling = DIFFERENCE_8(bottom + 2 * step, top, step);
                const int16x8_t rising = DIFFERENCE_8(top + 2 * step, bottom, step);
                const int16x8_t dx =
                    vmlaq_n_s16(vaddq_s16(falling, rising), DIFFERENCE_8(middle + 2 * step, middle, step), 2);
                const int16x8_t dy =
                    vmlaq_n_s16(vsubq_s16(falling, rising), DIFFERENCE_8(bottom + step, top + step, step), 2);
                const uint16x8_t across = vshrq_n_u16(vreinterpretq_u16_s16(vabsq_s16(dx)), 2);
                const uint16x8_t down = vshrq_n_u16(vreinterpretq_u16_s16(vabsq_s16(dy)), 2);
                const uint16x8_t major = vmaxq_u16(across, down), minor = vminq_u16(across, down);
                const uint16x8_t near = vsraq_n_u16(major, vmulq_n_u16(minor, 5), 5);
                const uint16x8_t any = vmaxq_u16(near, vshrq_n_u16(vmlaq_n_u16(vmulq_n_u16(major, 27), minor, 18), 5));
                const uint16x8_t energy = vandq_u16(any, vcgtq_u16(any, vdupq_n_u16((uint16_t)threshold)));
                const uint16x8_t slanted = vandq_u16(energy, vcgtq_u16(vshlq_n_u16(minor, 7), vmulq_n_u16(major, 53)));
                const uint16x8_t straight = vsubq_u16(energy, slanted);
                const uint16x8_t stands = vandq_u16(straight, vcgtq_u16(down, across));
                const uint16x8_t rises = vandq_u16(slanted, vcltzq_s16(veorq_s16(dx, dy)));
                const uint16x8_t lies = vsubq_u16(straight, stands), falls = vsubq_u16(slanted, rises);
                totals[0] = vaddq_u16(totals[0], lies);
                totals[1] = vaddq_u16(totals[1], falls);
                totals[2] = vaddq_u16(totals[2], stands);
                totals[3] = vaddq_u16(totals[3], rises);
                if (polar) {
                    const uint16x8_t darkens = vcltzq_s16(dy);
                    totals[4] = vaddq_u16(totals[4], vandq_u16(lies, vcltzq_s16(dx)));
                    totals[5] = vaddq_u16(totals[5], vandq_u16(falls, darkens));
                    totals[6] = vaddq_u16(totals[6], vandq_u16(stands, darkens));
                    totals[7] = vaddq_u16(totals[7], vandq_u16(rises, darkens));
                }
            }
            for (int32_t orientation = 0; orientation < 8 && (polar || orientation < 4); orientation++) {
                int32_t *to = sums + orientation * STRIP + left;
                const int32x4_t low = vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(totals[orientation])));
                const int32x4_t high = vreinterpretq_s32_u32(vmovl_high_u16(totals[orientation]));
                vst1q_s32(to, start ? vaddq_s32(low, vld1q_s32(to)) : low);
                vst1q_s32(to + 4, start ? vaddq_s32(high, vld1q_s32(to + 4)) : high);
            }
        }
    }

/* == dot_runs_int8 == */
    int32x4_t total = vdupq_n_s32(0);
    for (; runs >= 4; runs -= 4, offsets += 4, weights += 16) {
        const int8x16_t weight = vld1q_s8(weights);
        const int16x8_t low = vmull_s8(LOAD_RUNS(values + offsets[0], values + offsets[1]), vget_low_s8(weight));
        total = vpadalq_s16(total,
                            vmlal_s8(low, LOAD_RUNS(values + offsets[2], values + offsets[3]), vget_high_s8(weight)));
    }
    for (; runs > 0; runs--, offsets++, weights += 4) {
        const int8x8_t value = vcreate_s8(load_word(values + offsets[0]));
        total = vpadalq_s16(total, vmull_s8(value, vcreate_s8(load_word(weights))));
    }
    return vaddvq_s32(total);

/* == dot_runs_float32 == */
    float32x4_t first = vdupq_n_f32(0.0f), second = first;
    for (; runs >= 2; runs -= 2, offsets += 2, weights += 8) {
        first = vfmaq_f32(first, vld1q_f32(values + offsets[0]), vld1q_f32(weights));
        second = vfmaq_f32(second, vld1q_f32(values + offsets[1]), vld1q_f32(weights + 4));
    }
    if (runs > 0) {
        first = vfmaq_f32(first, vld1q_f32(values + offsets[0]), vld1q_f32(weights));
    }
    return vaddvq_f32(vaddq_f32(first, second));

/* == dot_row_int8 == */
    int32x4_t total = vdupq_n_s32(0);
    for (int32_t index = 0; index < count; index += 16) {
        const int8x16_t value = vreinterpretq_s8_u8(vld1q_u8(values + index)), weight = vld1q_s8(weights + index);
        total = vpadalq_s16(total, vmlal_high_s8(vmull_s8(vget_low_s8(value), vget_low_s8(weight)), value, weight));
    }
    return vaddvq_s32(total);

/* == dot_row_float32 == */
    float32x4_t first = vdupq_n_f32(0.0f), second = first;
    for (int32_t index = 0; index < count; index += 8) {
        first = vfmaq_f32(first, vld1q_f32(values + index), vld1q_f32(weights + index));
        second = vfmaq_f32(second, vld1q_f32(values + index + 4), vld1q_f32(weights + index + 4));
    }
    return vaddvq_f32(vaddq_f32(first, second));

/* == copy_run == */
    COPY_BYTES(out + start, source + source_start, RUN);

/* == dot_runs_batch == */
    int32x4_t sums[8];
    for (int32_t half = 0; half < 8; half++) {
        sums[half] = vdupq_n_s32(0);
    }
    for (int32_t run = 0; run < runs; run++) {
        const uint8_t *lanes = batch + offsets[run] * spacing;
        const int8x16_t weight = vreinterpretq_s8_u32(vdupq_n_u32(load_word(weights + RUN * run)));
#pragma GCC unroll 4
        for (int32_t quarter = 0; quarter < 4; quarter++) {
            const int8x16_t value = vreinterpretq_s8_u8(vld1q_u8(lanes + 16 * quarter));
            sums[2 * quarter] = vpadalq_s16(sums[2 * quarter], vmull_s8(vget_low_s8(value), vget_low_s8(weight)));
            sums[2 * quarter + 1] = vpadalq_s16(sums[2 * quarter + 1], vmull_high_s8(value, weight));
        }
    }
#pragma GCC unroll 4
    for (int32_t quarter = 0; quarter < 4; quarter++) {
        vst1q_s32(totals + 4 * quarter, vpaddq_s32(sums[2 * quarter], sums[2 * quarter + 1]));
    }

/* == rescale_batch == */
    for (int32_t lane = 0; lane < BATCH; lane += 4) {
        const int32x4_t sums = vmaxq_s32(vaddq_s32(vld1q_s32(totals + lane), vdupq_n_s32(bias)), vdupq_n_s32(0));
        vst1q_s32(totals + lane,
                  vshlq_s32(vmulq_n_s32(vminq_s32(sums, vdupq_n_s32(limit)), multiplier), vdupq_n_s32(-shift)));
    }

/* == resample_row == */
    for (int32_t x = 0; x < count; x += 4) {
        uint32x4_t low = vdupq_n_u32(0), high = low;
        uint16x4_t total;
        uint32_t word;
        for (int32_t run = 0; run < runs; run++) {
            const uint8_t *from = line + RUN * run;
            const uint8x16_t share = vreinterpretq_u8_s8(vld1q_s8(shares + RUN * (run * count + x)));
            low = vpadalq_u16(low, vmull_u8(vreinterpret_u8_s8(LOAD_RUNS(from + firsts[x], from + firsts[x + 1])),
                                            vget_low_u8(share)));
            high = vpadalq_u16(high, vmull_u8(vreinterpret_u8_s8(LOAD_RUNS(from + firsts[x + 2], from + firsts[x + 3])),
                                              vget_high_u8(share)));
        }
        total = vrshrn_n_u32(vpaddq_u32(low, high), 6);
        word = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(total, total))), 0);
        COPY_BYTES(out + x, &word, 4);
    }

/* == slide_sums == */
    for (int32_t x = 0; x < count; x += 8) {
        vst1q_u16(sums + x, vaddq_u16(vld1q_u16(sums + x), vsubl_u8(vld1_u8(entering + x), vld1_u8(leaving + x))));
    }

/* == find_deviations == */
    for (int32_t x = 0; x < count; x += 8) {
        const int16x8_t total = vreinterpretq_s16_u16(vaddq_u16(sum_9(sums + x), vdupq_n_u16(40)));
        const uint8x8_t mean = vqshrun_n_s16(vqdmulhq_n_s16(total, 809), 1);
        vst1_u8(means + x, mean);
        vst1_u8(deviations + x, vabd_u8(vld1_u8(pixels + x), mean));
    }

/* == standardise == */
    /* Operands are below 2^24, so a float division that is cut to an integer equals the integer division. */
    for (int32_t x = 0; x < count; x += 8) {
        const int16x8_t rest = DIFFERENCE_8(pixels + x, means + x, 1);
        const uint16x8_t spread = vaddq_u16(sum_9(sums + x), vdupq_n_u16(CONTRAST_FLOOR));
        const float32x4_t low = vdivq_f32(vcvtq_f32_s32(vmull_n_s16(vget_low_s16(rest), CONTRAST_GAIN)),
                                          vcvtq_f32_u32(vmovl_u16(vget_low_u16(spread))));
        const float32x4_t high = vdivq_f32(vcvtq_f32_s32(vmull_n_s16(vget_high_s16(rest), CONTRAST_GAIN)),
                                           vcvtq_f32_u32(vmovl_high_u16(spread)));
        int16x8_t contrast = vcombine_s16(vqmovn_s32(vcvtq_s32_f32(low)), vqmovn_s32(vcvtq_s32_f32(high)));
        contrast = vminq_s16(vmaxq_s16(contrast, vdupq_n_s16(-63)), vdupq_n_s16(63));
        vst1_u8(out + x, vqmovun_s16(vaddq_s16(contrast, vdupq_n_s16(64))));
    }

/* == for convolve_run == */
/* The products of four inputs, each as 128 less its value, fit 16 bits. The 128s are made up for after the loop. */
KERNEL INLINED void tile_neon(const OutputGroup *group, int32_t x, int32_t length, int32_t left)
{
    int32x4_t sums[NEON_VECTORS][4][2], weight_sums = vdupq_n_s32(0);
    int32_t starts[4];
    UNROLLED for (int32_t at = 0; at < length; at++) {
        sums[at / 8][at / 2 % 4][at % 2] = vdupq_n_s32(0);
    }
    for (int32_t block = 0; block < group->blocks; block++) {
        const int8x16_t bytes = vld1q_s8(group->weights + 16 * block);
        const int16x8_t halves[2] = {vmovl_s8(vget_low_s8(bytes)), vmovl_s8(vget_high_s8(bytes))};
        weight_sums = vpadalq_s16(weight_sums, vpaddlq_s8(bytes));
        UNROLLED for (int32_t part = 0; part < length / 8; part++) {
            const uint8x8x4_t values = vld4_u8(group->source + group->offsets[group->taps[block]] + 4 * x + 32 * part);
            int16x8_t inputs[4];
            UNROLLED for (int32_t input = 0; input < 4; input++) {
                inputs[input] = vreinterpretq_s16_u16(vsubl_u8(vdup_n_u8(128), values.val[input]));
            }
            UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
                const int16x4_t weights =
                    channel % 2 ? vget_high_s16(halves[channel / 2]) : vget_low_s16(halves[channel / 2]);
                int16x8_t products = vmlaq_lane_s16(vmulq_lane_s16(inputs[0], weights, 0), inputs[1], weights, 1);
                products = vmlaq_lane_s16(vmlaq_lane_s16(products, inputs[2], weights, 2), inputs[3], weights, 3);
                sums[part][channel][0] = vsubw_s16(sums[part][channel][0], vget_low_s16(products));
                sums[part][channel][1] = vsubw_s16(sums[part][channel][1], vget_high_s16(products));
            }
        }
    }
    vst1q_s32(starts, vaddq_s32(vld1q_s32(group->biases), vshlq_n_s32(weight_sums, 7)));
    UNROLLED for (int32_t part = 0; part < length / 8; part++) {
        const int32_t at = 4 * (x + 8 * part), stored = left - 8 * part;
        uint8x8x4_t bytes = {{vdup_n_u8(0), vdup_n_u8(0), vdup_n_u8(0), vdup_n_u8(0)}};
        uint8_t last[32];
        if (group->added) {
            bytes = vld4_u8(group->added + at);
        }
        UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
            const int32x4_t start = vdupq_n_s32(starts[channel]), shift = vdupq_n_s32(-group->shifts[channel]);
            const int16x4_t low = vqmovn_s32(vshlq_s32(vaddq_s32(sums[part][channel][0], start), shift));
            const int16x4_t high = vqmovn_s32(vshlq_s32(vaddq_s32(sums[part][channel][1], start), shift));
            const int16x8_t added = vreinterpretq_s16_u16(vmovl_u8(bytes.val[channel]));
            bytes.val[channel] = vqmovun_s16(vqaddq_s16(vcombine_s16(low, high), added));
        }
        vst4_u8(stored >= 8 ? group->out + at : last, bytes);
        for (int32_t word = 0; stored < 8 && word < stored; word++) {
            COPY_BYTES(group->out + at + 4 * word, last + 4 * word, 4);
        }
    }
}

/* == convolve_run == */
    FOR_EACH_TILE(tile_neon, 8 * NEON_VECTORS, 8)

/* == split_words == */
    int32_t x = 0;
    for (; x + 4 <= pairs; x += 4) {
        const int32x4x2_t words = vld2q_s32(source + 2 * x);
        vst1q_s32(even + x, words.val[0]);
        vst1q_s32(odd + x, words.val[1]);
    }
    split_words_portable(even + x, odd + x, source + 2 * x, pairs - x);

/* == double_words == */
    int32_t x = 0;
    for (; x + 8 <= count; x += 8) {
        const int32x4x2_t twice = {{vld1q_s32(source + x / 2), vld1q_s32(source + x / 2)}};
        vst2q_s32(out + x, twice);
    }
    double_words_portable(out + x, source + x / 2, count - x);

/* == pick_bytes == */
    int32_t x = 0;
    if (step == 1) {
        COPY_BYTES(out, source, (size_t)count);
        return;
    }
    for (; step != 3 && x + 16 < count; x += 16) { /* the bytes after the last pixel may not exist */
        vst1q_u8(out + x, step == 2 ? vld2q_u8(source + 2 * x).val[0] : vld4q_u8(source + 4 * x).val[0]);
    }
    pick_bytes_portable(out + x, source + x * step, step, count - x);

/* == for convert_rgb == */
/* Sums wrap, and end within 15 bits. */
KERNEL INLINED uint8x8_t weigh_colours(const uint8x8_t *colours, int32_t r, int32_t g, int32_t b, uint16_t bias)
{
    const int32_t weights[3] = {r, g, b};
    uint16x8_t sums = vdupq_n_u16(bias);
    UNROLLED for (int32_t colour = 0; colour < 3; colour++) {
        const uint8x8_t weight = vdup_n_u8((uint8_t)(weights[colour] < 0 ? -weights[colour] : weights[colour]));
        sums = weights[colour] < 0 ? vmlsl_u8(sums, colours[colour], weight) : vmlal_u8(sums, colours[colour], weight);
    }
    return vshrn_n_u16(sums, COLOUR_BITS);
}

KERNEL INLINED void convert_16(uint8_t *luma, uint8_t *cb, uint8_t *cr, uint8x16_t r, uint8x16_t g, uint8x16_t b,
                               int32_t coloured)
{
    const uint8x8_t low[3] = {vget_low_u8(r), vget_low_u8(g), vget_low_u8(b)};
    const uint8x8_t high[3] = {vget_high_u8(r), vget_high_u8(g), vget_high_u8(b)};
    vst1_u8(luma, weigh_colours(low, Y_RED, Y_GREEN, Y_BLUE, Y_BIAS));
    vst1_u8(luma + 8, weigh_colours(high, Y_RED, Y_GREEN, Y_BLUE, Y_BIAS));
    if (coloured) {
        const uint8x8_t even[3] = {vmovn_u16(vreinterpretq_u16_u8(r)), vmovn_u16(vreinterpretq_u16_u8(g)),
                                   vmovn_u16(vreinterpretq_u16_u8(b))};
        vst1_u8(cb, weigh_colours(even, CB_RED, CB_GREEN, CB_BLUE, C_BIAS));
        vst1_u8(cr, weigh_colours(even, CR_RED, CR_GREEN, CR_BLUE, C_BIAS));
    }
}

/* == convert_rgb == */
    const uint8x16_t red_first = vdupq_n_u8(red == 0 ? 255 : 0);
    int32_t x = 0;
    for (; step == 3 && x + 16 <= count; x += 16) {
        const uint8x16x3_t own = vld3q_u8(pixels + 3 * x);
        convert_16(luma + x, cb + x / 2, cr + x / 2, vbslq_u8(red_first, own.val[0], own.val[2]), own.val[1],
                   vbslq_u8(red_first, own.val[2], own.val[0]), coloured);
    }
    for (; step == 4 && x + 16 <= count; x += 16) {
        const uint8x16x4_t own = vld4q_u8(pixels + 4 * x);
        convert_16(luma + x, cb + x / 2, cr + x / 2, vbslq_u8(red_first, own.val[0], own.val[2]), own.val[1],
                   vbslq_u8(red_first, own.val[2], own.val[0]), coloured);
    }
    CONVERT_REST(convert_rgb_portable, x);

/* == blend_line == */
    for (int32_t x = 0; x < count; x += 8) {
        const uint16x8_t earlier = first ? vdupq_n_u16(1 << (ROW_BITS - 1)) : vld1q_u16(sums + x);
        const uint16x8_t total = vmlaq_n_u16(earlier, vmovl_u8(vld1_u8(line + x)), (uint16_t)weight);
        if (last) {
            vst1_u8(out + x, vshrn_n_u16(total, ROW_BITS));
        } else {
            vst1q_u16(sums + x, total);
        }
    }

/* == resample_line == */
    if (count < 4) {
        resample_line_portable(out, line, starts, weights, count, words);
        return;
    }
    for (int32_t next = 0; next < count; next += 4) {
        const int32_t x = OVERLAPPING(next, count, 4);
        uint16x8_t low = vdupq_n_u16(0), high = low;           /* the weights of a pixel sum to 64 */
        uint16x4_t totals;
        uint32_t bytes;
        for (int32_t word = 0; word < words; word++) {
            const uint8_t *from = line + 4 * word;
            const uint8x16_t shares = vreinterpretq_u8_s8(vld1q_s8(weights + 4 * (word * count + x)));
            low = vmlal_u8(low, vreinterpret_u8_s8(LOAD_RUNS(from + starts[x], from + starts[x + 1])),
                           vget_low_u8(shares));
            high = vmlal_u8(high, vreinterpret_u8_s8(LOAD_RUNS(from + starts[x + 2], from + starts[x + 3])),
                            vget_high_u8(shares));
        }
        totals = vpadd_u16(vpadd_u16(vget_low_u16(low), vget_high_u16(low)),
                           vpadd_u16(vget_low_u16(high), vget_high_u16(high)));
        bytes = vget_lane_u32(vreinterpret_u32_u8(vrshrn_n_u16(vcombine_u16(totals, totals), COLUMN_BITS)), 0);
        COPY_BYTES(out + x, &bytes, 4);
    }

/* == weave_lines == */
    int32_t x = 0;
    for (; x + 8 <= count; x += 8) {
        const uint16x8x2_t woven =
            vzipq_u16(vreinterpretq_u16_u8(vld1q_u8(upper + 2 * x)), vreinterpretq_u16_u8(vld1q_u8(lower + 2 * x)));
        vst1q_u8(out + 4 * x, vreinterpretq_u8_u16(woven.val[0]));
        vst1q_u8(out + 4 * x + 16, vreinterpretq_u8_u16(woven.val[1]));
    }
    weave_lines_portable(out + 4 * x, upper + 2 * x, lower + 2 * x, count - x);
