/* Bodies of row primitives for AArch64 NEON. Each gives the bits of its Python definition; float sums are added in
 * another order. None reads or writes outside what its definition does. */

/* == copy_row == */
    memcpy(out, source, (size_t)count);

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
            const uint8x16_t c = ZIP_8(from + 2 * stride, from + 6 * stride), d = ZIP_8(from + 3 * stride, from + 7 * stride);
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
        below = vdupq_laneq_u16(sums, 7);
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
                const uint8_t *top = above + y * stride + left * step, *middle = top + stride, *bottom = middle + stride;
                const int16x8_t falling = DIFFERENCE_8(bottom + 2 * step, top, step);
                const int16x8_t rising = DIFFERENCE_8(top + 2 * step, bottom, step);
                const int16x8_t dx = vmlaq_n_s16(vaddq_s16(falling, rising), DIFFERENCE_8(middle + 2 * step, middle, step), 2);
                const int16x8_t dy = vmlaq_n_s16(vsubq_s16(falling, rising), DIFFERENCE_8(bottom + step, top + step, step), 2);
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
        total = vpadalq_s16(total, vmlal_s8(low, LOAD_RUNS(values + offsets[2], values + offsets[3]), vget_high_s8(weight)));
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
    memcpy(out + start, source + source_start, RUN);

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
        vst1q_s32(totals + lane, vshlq_s32(vmulq_n_s32(vminq_s32(sums, vdupq_n_s32(limit)), multiplier), vdupq_n_s32(-shift)));
    }

/* == resample_row == */
    for (int32_t x = 0; x < count; x += 4) {
        uint32x4_t low = vdupq_n_u32(0), high = low;
        uint16x4_t total;
        uint32_t word;
        for (int32_t run = 0; run < runs; run++) {
            const uint8_t *from = line + RUN * run;
            const uint8x16_t share = vreinterpretq_u8_s8(vld1q_s8(shares + RUN * (run * count + x)));
            low = vpadalq_u16(low, vmull_u8(vreinterpret_u8_s8(LOAD_RUNS(from + firsts[x], from + firsts[x + 1])), vget_low_u8(share)));
            high = vpadalq_u16(high, vmull_u8(vreinterpret_u8_s8(LOAD_RUNS(from + firsts[x + 2], from + firsts[x + 3])), vget_high_u8(share)));
        }
        total = vrshrn_n_u32(vpaddq_u32(low, high), 6);
        word = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(total, total))), 0);
        memcpy(out + x, &word, 4);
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
