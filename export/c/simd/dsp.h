/* The DSP extension of Cortex-M4, M7 and M33: two 16-bit lanes in a word. GCC 7 has no intrinsics for it. */
#define DSP_EXTEND(name, instruction) \
    KERNEL int32_t name(uint32_t word) \
    { \
        int32_t lanes; \
        __asm__(instruction : "=r"(lanes) : "r"(word)); \
        return lanes; \
    }
DSP_EXTEND(even_bytes, "uxtb16 %0, %1")
DSP_EXTEND(odd_bytes, "uxtb16 %0, %1, ror #8")
DSP_EXTEND(even_weights, "sxtb16 %0, %1")
DSP_EXTEND(odd_weights, "sxtb16 %0, %1, ror #8")
KERNEL int32_t dot_halves(int32_t values, int32_t weights, int32_t total)
{
    int32_t sum;
    __asm__("smlad %0, %1, %2, %3" : "=r"(sum) : "r"(values), "r"(weights), "r"(total));
    return sum;
}
/* `total` plus the products of four unsigned and four signed bytes. */
KERNEL int32_t dot_word(uint32_t values, uint32_t weights, int32_t total)
{
    total = dot_halves(even_bytes(values), even_weights(weights), total);
    return dot_halves(odd_bytes(values), odd_weights(weights), total);
}
KERNEL uint32_t swap_bytes(uint32_t halves)
{
    __asm__("rev16 %0, %0" : "+r"(halves));
    return halves;
}
KERNEL uint32_t add_bytes(uint32_t total, uint32_t word)
{
    __asm__("usada8 %0, %1, %2, %0" : "+r"(total) : "r"(word), "r"(0));
    return total;
}

/* == copy_row == */
    COPY_BYTES(out, source, (size_t)count);

/* == blend_rows == */
    if (count < 4 || step != 1) {
        blend_rows_portable(out, rows, stride, step, count, weights, taps);
        return;
    }
    for (int32_t x = 0; x < count; x += 4) {
        const int32_t left = x < count - 4 ? x : count - 4; /* the last group overlaps */
        uint32_t even = 0x00800080u, odd = even;            /* no sum carries into its neighbour */
        for (int32_t tap = 0; tap < taps; tap++) {
            const uint32_t word = load_word(rows + tap * stride + left);
            even += (word & 0x00FF00FFu) * weights[tap];
            odd += (uint32_t)odd_bytes(word) * weights[tap];
        }
        even = (uint32_t)odd_bytes(even) | (odd & 0xFF00FF00u);
        COPY_BYTES(out + left, &even, 4);
    }

/* == plane_moments == */
    uint32_t total = 0;
    int32_t along_x = 0, along_y = 0;
    for (int32_t index = 0; index < count; index += 4) {
        const uint32_t pixel = load_word(pixels + index);
        total = add_bytes(total, pixel);
        along_x = dot_word(pixel, load_word(xs + index), along_x);
        along_y = dot_word(pixel, load_word(ys + index), along_y);
    }
    moments[0] = (int32_t)total;
    moments[1] = along_x;
    moments[2] = along_y;

/* == dot_runs_int8 == */
    int32_t total = 0;
    if (runs & 1) {
        total = dot_word(load_word(values + *offsets++), load_word(weights), total);
        weights += 4;
    }
    for (runs >>= 1; runs > 0; runs--, offsets += 2, weights += 8) {
        total = dot_word(load_word(values + offsets[0]), load_word(weights), total);
        total = dot_word(load_word(values + offsets[1]), load_word(weights + 4), total);
    }
    return total;

/* == dot_row_int8 == */
    int32_t total = 0;
    for (; count > 0; count -= 16, values += 16, weights += 16) {
        total = dot_word(load_word(values), load_word(weights), total);
        total = dot_word(load_word(values + 4), load_word(weights + 4), total);
        total = dot_word(load_word(values + 8), load_word(weights + 8), total);
        total = dot_word(load_word(values + 12), load_word(weights + 12), total);
    }
    return total;

/* == copy_run == */
    COPY_BYTES(out + start, source + source_start, RUN);

/* == dot_runs_batch == */
    /* Four lanes at a time, so that they share the unpacking of each run's weights. */
    for (int32_t lane = 0; lane < BATCH; lane += 4, batch += 4 * RUN) {
        const uint16_t *offset = offsets;
        int32_t a = 0, b = 0, c = 0, d = 0;
        for (const int8_t *weight = weights; offset != offsets + runs; weight += RUN) {
            const uint8_t *lanes = batch + *offset++ * spacing;
            const uint32_t word = load_word(weight);
            a = dot_word(load_word(lanes), word, a);
            b = dot_word(load_word(lanes + 4), word, b);
            c = dot_word(load_word(lanes + 8), word, c);
            d = dot_word(load_word(lanes + 12), word, d);
        }
        totals[lane] = a;
        totals[lane + 1] = b;
        totals[lane + 2] = c;
        totals[lane + 3] = d;
    }

/* == resample_row == */
    for (int32_t x = 0; x < count; x++) {
        const uint8_t *from = line + firsts[x];
        int32_t total = 32;
        for (int32_t run = 0; run < runs; run++) {
            total = dot_word(load_word(from + RUN * run), load_word(shares + RUN * (run * count + x)), total);
        }
        out[x] = (uint8_t)(total >> 6);
    }

/* == for convolve_run == */
#ifndef STAGED_BLOCKS
#define STAGED_BLOCKS 32 /* 36 bytes of stack each. Groups with more blocks are slower. */
#endif

/* An output group with its weights widened once for all positions, in the order in which `run_staged` loads it:
 *     4 biases; for each block its source, 4 words of even weights and 4 of odd; 0; 4 shifts; and the trailer. */
#define STAGED_WORDS (4 + 9 * STAGED_BLOCKS + 5 + 4)

#define DSP_BLOCK \
    "ldr r12, [r1, r2]\n uxtb16 r1, r12\n uxtb16 r12, r12, ror #8\n" \
    "smlad r8, r1, r3, r8\n smlad r10, r1, r4, r10\n smlad r11, r1, r5, r11\n smlad lr, r1, r6, lr\n" \
    "ldmia r0!, {r3-r6}\n" \
    "smlad r8, r12, r3, r8\n smlad r10, r12, r4, r10\n smlad r11, r12, r5, r11\n smlad lr, r12, r6, lr\n" \
    "ldmia r0!, {r1, r3-r6}\n"

/* r2 is the position's byte, and r8, r10, r11 and lr are its sums. r7 and r9 are left to the platform. */
KERNEL void run_staged(const uintptr_t *staged)
{
    register const uintptr_t *next __asm__("r0") = staged;
    __asm__ volatile("movs r2, #0\n"
                     "1: ldmia r0!, {r8, r10, r11, lr}\n"
                     "ldmia r0!, {r1, r3-r6}\n"
                     "cmp r1, #0\n beq 3f\n"
                     "2:" DSP_BLOCK "cmp r1, #0\n bne 2b\n"
                     "3: asr r8, r8, r3\n asr r10, r10, r4\n asr r11, r11, r5\n asr lr, lr, r6\n"
                     "ldmia r0, {r0, r3-r5}\n" /* the trailer: its own start, out, added, and the last byte */
                     "cmp r4, #0\n beq 4f\n"
                     "ldr r4, [r4, r2]\n uxtab r8, r8, r4\n uxtab r10, r10, r4, ror #8\n"
                     "uxtab r11, r11, r4, ror #16\n uxtab lr, lr, r4, ror #24\n"
                     "4: usat r8, #8, r8\n usat r10, #8, r10\n usat r11, #8, r11\n usat lr, #8, lr\n"
                     "orr r8, r8, r10, lsl #8\n orr r8, r8, r11, lsl #16\n orr r8, r8, lr, lsl #24\n"
                     "str r8, [r3, r2]\n adds r2, r2, #4\n cmp r2, r5\n bne 1b\n"
                     : "+r"(next)
                     :
                     : "r1", "r2", "r3", "r4", "r5", "r6", "r8", "r10", "r11", "r12", "lr", "cc", "memory");
}

KERNEL void run_unstaged(const OutputGroup *group, int32_t count)
{
    for (int32_t at = 0; at < 4 * count; at += 4) {
        int32_t sums[4] = {group->biases[0], group->biases[1], group->biases[2], group->biases[3]};
        for (int32_t block = 0; block < group->blocks; block++) {
            const uint32_t values = load_word(group->source + group->offsets[group->taps[block]] + at);
            UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
                sums[channel] = dot_word(values, load_word(group->weights + 16 * block + 4 * channel), sums[channel]);
            }
        }
        for (int32_t channel = 0; channel < 4; channel++) {
            const int32_t value =
                (sums[channel] >> group->shifts[channel]) + (group->added ? group->added[at + channel] : 0);
            group->out[at + channel] = (uint8_t)(value < 0 ? 0 : value > 255 ? 255 : value);
        }
    }
}

/* == convolve_run == */
    uintptr_t staged[STAGED_WORDS];
    for (int32_t number = 0; number < groups; number++) {
        const OutputGroup group = OUTPUT_GROUP(number);
        uintptr_t *next = staged + 4;
        if (group.blocks > STAGED_BLOCKS) {
            run_unstaged(&group, count);
            continue;
        }
        for (int32_t block = 0; block < group.blocks; block++, next += 9) {
            next[0] = (uintptr_t)(source + offsets[group.taps[block]]);
            UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
                const uint32_t word = load_word(group.weights + 16 * block + 4 * channel);
                next[1 + channel] = (uintptr_t)even_weights(word);
                next[5 + channel] = (uintptr_t)odd_weights(word);
            }
        }
        next[0] = 0;
        UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
            staged[channel] = (uintptr_t)group.biases[channel];
            next[1 + channel] = group.shifts[channel];
        }
        next[5] = (uintptr_t)staged;
        next[6] = (uintptr_t)group.out;
        next[7] = (uintptr_t)group.added;
        next[8] = (uintptr_t)(4 * count);
        run_staged(staged);
    }

/* == pick_bytes == */
    int32_t x = 0;
    for (; step == 1 && x + 4 <= count; x += 4) {
        COPY_BYTES(out + x, source + x, 4);
    }
    pick_bytes_portable(out + x, source + x, step, count - x);

/* == for convert_rgb == */
KERNEL int32_t outer_weights(int32_t red, int32_t r, int32_t b)
{
    return (int32_t)(red == 0 ? (uint32_t)b << 16 | (uint16_t)r : (uint32_t)r << 16 | (uint16_t)b);
}

/* == convert_rgb == */
    /* A word is read at each pixel, so the last ones are left. Green is the low half of the odd bytes. */
    const int32_t done = (count - 1) & -2;
    const int32_t to_y = outer_weights(red, Y_RED, Y_BLUE), to_cb = outer_weights(red, CB_RED, CB_BLUE);
    const int32_t to_cr = outer_weights(red, CR_RED, CR_BLUE);
    const uint8_t *pixel = pixels;
    for (uint8_t *to = luma; to != luma + done; to += 2, pixel += 2 * step) {
        const uint32_t first = load_word(pixel), second = load_word(pixel + step);
        to[0] = (uint8_t)(dot_halves(even_bytes(first), to_y, dot_halves(odd_bytes(first), Y_GREEN, Y_BIAS)) >>
                          COLOUR_BITS);
        to[1] = (uint8_t)(dot_halves(even_bytes(second), to_y, dot_halves(odd_bytes(second), Y_GREEN, Y_BIAS)) >>
                          COLOUR_BITS);
    }
    pixel = pixels;
    for (int32_t x = 0; coloured && x < done / 2; x++, pixel += 2 * step) {
        const int32_t outer = even_bytes(load_word(pixel));
        cb[x] = (uint8_t)(dot_halves(outer, to_cb, CB_GREEN * pixel[1] + C_BIAS) >> COLOUR_BITS);
        cr[x] = (uint8_t)(dot_halves(outer, to_cr, CR_GREEN * pixel[1] + C_BIAS) >> COLOUR_BITS);
    }
    CONVERT_REST(convert_rgb_portable, done);

/* == blend_line == */
    const uint32_t half = 0x00010001u << (ROW_BITS - 1);
    for (int32_t x = 0; x < count; x += 2) { /* no sum carries into its neighbour */
        const uint32_t values = line[x] | (uint32_t)line[x + 1] << 16;
        const uint32_t totals = (first ? half : load_word(sums + x)) + (uint32_t)weight * values;
        if (last) {
            out[x] = (uint8_t)(totals >> ROW_BITS);
            out[x + 1] = (uint8_t)(totals >> (16 + ROW_BITS));
        } else {
            COPY_BYTES(sums + x, &totals, 4);
        }
    }

/* == resample_line == */
    for (int32_t x = 0; x < count; x++) {
        int32_t total = dot_word(load_word(line + starts[x]), load_word(weights + 4 * x), 1 << (COLUMN_BITS - 1));
        for (int32_t word = 1; word < words; word++) {
            total =
                dot_word(load_word(line + starts[x] + 4 * word), load_word(weights + 4 * (word * count + x)), total);
        }
        out[x] = (uint8_t)(total >> COLUMN_BITS);
    }

/* == convert_565 == */
    /* Two pixels to a word. Sums wrap, and each ends within its own half. */
    const int32_t done = count & -2;
    for (int32_t x = 0; x < done; x += 2) {
        const uint32_t word = load_word(pixels + 2 * x), pair = high ? word : swap_bytes(word);
        const uint32_t r = pair >> 8 & 0x00F800F8u, g = pair >> 3 & 0x00FC00FCu, b = pair << 3 & 0x00F800F8u;
        const uint32_t lumas = Y_RED * r + Y_GREEN * g + Y_BLUE * b + Y_BIAS * 0x00010001u;
        luma[x] = (uint8_t)(lumas >> COLOUR_BITS);
        luma[x + 1] = (uint8_t)(lumas >> (16 + COLOUR_BITS));
        if (coloured) {
            cb[x >> 1] = (uint8_t)((CB_BLUE * b - -CB_RED * r - -CB_GREEN * g + C_BIAS) >> COLOUR_BITS);
            cr[x >> 1] = (uint8_t)((CR_RED * r - -CR_GREEN * g - -CR_BLUE * b + C_BIAS) >> COLOUR_BITS);
        }
    }
    convert_565_portable(luma + done, cb + done / 2, cr + done / 2, pixels + 2 * done, high, count - done, coloured);
