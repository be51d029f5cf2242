/* AArch64, whose table look-up takes a whole register. */

/* == resample_line == */
    const uint8x16_t each_start = {0, 0, 0, 0, 2, 2, 2, 2, 4, 4, 4, 4, 6, 6, 6, 6};
    const uint8x16_t within = {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3};
    if (count < 8 || words > 1) {
        resample_line_neon(out, line, starts, weights, count, words);
        return;
    }
    for (int32_t next = 0; next < count; next += 8) {
        const int32_t x = OVERLAPPING(next, count, 8);
        uint16x8_t pairs[2];
        UNROLLED for (int32_t half = 0; half < 2; half++) { /* four pixels lie within 16 bytes */
            const uint16_t *own = starts + x + 4 * half;
            const uint8x16_t lows =
                vqtbl1q_u8(vreinterpretq_u8_u16(vcombine_u16(vld1_u16(own), vdup_n_u16(0))), each_start);
            const uint8x16_t values =
                vqtbl1q_u8(vld1q_u8(line + own[0]), vaddq_u8(vsubq_u8(lows, vdupq_laneq_u8(lows, 0)), within));
            const uint8x16_t shares = vreinterpretq_u8_s8(vld1q_s8(weights + 4 * x + 16 * half));
            pairs[half] = vpaddq_u16(vmull_u8(vget_low_u8(values), vget_low_u8(shares)), vmull_high_u8(values, shares));
        }
        vst1_u8(out + x, vrshrn_n_u16(vpaddq_u16(pairs[0], pairs[1]), COLUMN_BITS));
    }
