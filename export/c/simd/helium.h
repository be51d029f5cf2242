/* Helium, as Cortex-M55 and M85 have. Compilers do not make its loops, so the busiest are written out. */
#include <arm_mve.h>
/* The body runs once for every `lanes` of `count`, and the last time only on the lanes that are left. */
#define HELIUM_LOOP(bits, body) "wlstp." #bits " lr, %[count], 9f\n 1:" body "letp lr, 1b\n 9:\n"

/* == for convolve_run == */
#define HELIUM_STRIP 40 /* positions whose sums wait on the stack */

#define HELIUM_DOTS(load, dot) \
    "dls lr, %[count]\n 1: vldrw.u32 q7, [%q[places], #4]!\n" load "veor q7, q7, %q[flip]\n" \
    dot " r2, q7, %q[a]\n" dot " r4, q7, %q[b]\n" dot " r6, q7, %q[c]\n" dot " r8, q7, %q[d]\n" \
    "stmia %[sums]!, {r2, r4, r6, r8}\n le lr, 1b\n"

#define HELIUM_RESULTS(adding) \
    "dls lr, %[count]\n 1: vldrw.u32 q7, [%[sums]], #16\n vadd.i32 q7, q7, %q[starts]\n vshl.s32 q7, q7, %q[shifts]\n" \
    adding "vqmovunb.s32 q7, q7\n vqmovnb.u16 q7, q7\n vstrb.32 q7, [%[out]], #4\n le lr, 1b\n"

/* Four blocks at a time, a word of each in a register, so that one instruction sums a channel over all four. It takes
 * signed bytes, so each input is 128 less, which `starts` makes up for. */
KERNEL INLINED void strip_helium(const OutputGroup *group, int32_t x, int32_t count)
{
    int32_t waiting[4 * HELIUM_STRIP], lacking[4] = {0, 0, 0, 0}, block = 0, *sums;
    uint8_t *out = group->out + 4 * x;
    int32x4_t starts, shifts;
    do {
        const mve_pred16_t live = vctp32q((uint32_t)(group->blocks - block));
        const uint32x4_t each_block = vshlq_n_u32(vidupq_n_u32(0, 4), 2),
                         taps = vldrhq_z_u32(group->taps + block, live);
        const int32_t *words = (const int32_t *)(const void *)(group->weights + 16 * block);
        const int8x16_t flip = vdupq_n_s8(-128);
        int32x4_t places = vldrwq_gather_shifted_offset_z_s32(group->offsets, taps, live);
        int8x16_t weights[4];
        UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
            weights[channel] = vreinterpretq_s8_s32(vldrwq_gather_offset_z_s32(words + channel, each_block, live));
            lacking[channel] = vaddvaq_s8(lacking[channel], weights[channel]);
        }
        places = vaddq_n_s32(places, (int32_t)(uintptr_t)(group->source + 4 * x) - 4);
        sums = waiting;
#define HELIUM_OPERANDS \
    : [sums] "+r"(sums), [places] "+w"(places) \
    : [count] "r"(count), [flip] "w"(flip), [a] "w"(weights[0]), [b] "w"(weights[1]), \
      [c] "w"(weights[2]), [d] "w"(weights[3]) \
    : "r2", "r4", "r6", "r8", "lr", "q7", "memory"
        if (block == 0) {
            __asm__ volatile(HELIUM_DOTS("", "vmladav.s8") HELIUM_OPERANDS);
        } else {
            __asm__ volatile(HELIUM_DOTS("ldmia %[sums], {r2, r4, r6, r8}\n", "vmladava.s8") HELIUM_OPERANDS);
        }
        block += 4;
    } while (block < group->blocks);
    starts = vmlaq_n_s32(vldrwq_s32(group->biases), vldrwq_s32(lacking), 128);
    shifts = vnegq_s32(vreinterpretq_s32_u32(vldrbq_u32(group->shifts)));
    sums = waiting;
    if (group->added) {
        const uint8_t *added = group->added + 4 * x;
        __asm__ volatile(HELIUM_RESULTS("vldrb.u32 q6, [%[added]], #4\n vadd.i32 q7, q7, q6\n")
                         : [sums] "+r"(sums), [out] "+l"(out), [added] "+l"(added)
                         : [count] "r"(count), [starts] "w"(starts), [shifts] "w"(shifts)
                         : "lr", "q6", "q7", "memory");
    } else {
        __asm__ volatile(HELIUM_RESULTS("")
                         : [sums] "+r"(sums), [out] "+l"(out)
                         : [count] "r"(count), [starts] "w"(starts), [shifts] "w"(shifts)
                         : "lr", "q7", "memory");
    }
}

/* == convolve_run == */
    for (int32_t x = 0; x < count; x += HELIUM_STRIP) {
        for (int32_t number = 0; number < groups; number++) {
            const OutputGroup group = OUTPUT_GROUP(number);
            strip_helium(&group, x, count - x < HELIUM_STRIP ? count - x : HELIUM_STRIP);
        }
    }

/* == split_words == */
    __asm__ volatile(HELIUM_LOOP(32, "vld20.32 {q0, q1}, [%[source]]\n vld21.32 {q0, q1}, [%[source]]!\n"
                                     "vstrw.32 q0, [%[even]], #16\n vstrw.32 q1, [%[odd]], #16\n")
                     : [source] "+r"(source), [even] "+r"(even), [odd] "+r"(odd)
                     : [count] "r"(pairs)
                     : "lr", "q0", "q1", "memory");

/* == double_words == */
    const uint32x4_t twice = {0, 0, 4, 4};
    __asm__ volatile(
        HELIUM_LOOP(32, "vldrw.u32 q0, [%[source], %q[twice]]\n add %[source], #8\n vstrw.32 q0, [%[out]], #16\n")
        : [source] "+r"(source), [out] "+r"(out)
        : [count] "r"(count), [twice] "w"(twice)
        : "lr", "q0", "memory");

/* == pick_bytes == */
    const uint8x16_t places = vmulq_n_u8(vidupq_n_u8(0, 1), (uint8_t)step);
    if (step == 1) {
        __asm__ volatile(HELIUM_LOOP(8, "vldrb.u8 q0, [%[source]], #16\n vstrb.8 q0, [%[out]], #16\n")
                         : [source] "+r"(source), [out] "+r"(out)
                         : [count] "r"(count)
                         : "lr", "q0", "memory");
        return;
    }
    __asm__ volatile(
        HELIUM_LOOP(8, "vldrb.u8 q0, [%[source], %q[places]]\n add %[source], %[leap]\n vstrb.8 q0, [%[out]], #16\n")
        : [source] "+&r"(source), [out] "+&r"(out)
        : [count] "r"(count), [places] "w"(places), [leap] "r"(16 * step)
        : "lr", "q0", "memory");

/* == for convert_rgb == */
/* A weighted sum of the colours of pixels `step` bytes apart. It wraps, and ends within 15 bits. */
KERNEL void weigh_helium(uint8_t *out, const uint8_t *pixels, int32_t step, int32_t red, int32_t count,
                         const int16_t *weights)
{
    const uint16x8_t greens = vaddq_n_u16(vmulq_n_u16(vidupq_n_u16(0, 1), (uint16_t)step), 1);
    const uint16x8_t reds = vaddq_n_u16(greens, (uint16_t)(red - 1)), blues = vaddq_n_u16(greens, (uint16_t)(1 - red));
    __asm__ volatile(HELIUM_LOOP(16, "vldrb.u16 q0, [%[pixels], %q[reds]]\n vldrb.u16 q1, [%[pixels], %q[greens]]\n"
                                     "vmlas.u16 q0, %q[r], %[bias]\n vmla.u16 q0, q1, %[g]\n"
                                     "vldrb.u16 q1, [%[pixels], %q[blues]]\n vmla.u16 q0, q1, %[b]\n"
                                     "add %[pixels], %[leap]\n vshr.u16 q0, q0, %[bits]\n vstrb.16 q0, [%[out]], #8\n")
                     : [pixels] "+&r"(pixels), [out] "+&l"(out)
                     : [count] "r"(count), [reds] "w"(reds), [greens] "w"(greens), [blues] "w"(blues),
                       [leap] "r"(8 * step), [r] "w"(vdupq_n_s16(weights[0])), [g] "r"(weights[1]), [b] "r"(weights[2]),
                       [bias] "r"(weights[3]), [bits] "n"(COLOUR_BITS)
                     : "lr", "q0", "q1", "memory");
}

/* == convert_rgb == */
    static const int16_t matrix[3][4] = {
        {Y_RED, Y_GREEN, Y_BLUE, Y_BIAS}, {CB_RED, CB_GREEN, CB_BLUE, C_BIAS}, {CR_RED, CR_GREEN, CR_BLUE, C_BIAS}};
    weigh_helium(luma, pixels, step, red, count, matrix[0]);
    if (coloured) {
        weigh_helium(cb, pixels, 2 * step, red, (count + 1) / 2, matrix[1]);
        weigh_helium(cr, pixels, 2 * step, red, (count + 1) / 2, matrix[2]);
    }

/* == for convert_565 == */
KERNEL INLINED void weigh_565(uint8_t *out, uint16x8_t pixels, int32_t r, int32_t g, int32_t b, uint16_t bias,
                              mve_pred16_t live)
{
    uint16x8_t sums = vmlaq_n_u16(vdupq_n_u16(bias), vshrq_n_u16(pixels, 11), (uint16_t)(8 * r));
    sums = vmlaq_n_u16(sums, vshrq_n_u16(vshlq_n_u16(pixels, 5), 10), (uint16_t)(4 * g));
    sums = vmlaq_n_u16(sums, vandq_u16(pixels, vdupq_n_u16(31)), (uint16_t)(8 * b));
    vstrbq_p_u16(out, vshrq_n_u16(sums, COLOUR_BITS), live);
}

/* == convert_565 == */
    const uint8x16_t order = veorq_u8(vidupq_n_u8(0, 1), vdupq_n_u8(high ? 0 : 1));
    const uint8x16_t even_order = vaddq_u8(order, vbicq_u8(order, vdupq_n_u8(1)));
    for (int32_t x = 0; x < count; x += 8) {
        const mve_pred16_t live = vctp16q((uint32_t)(count - x));
        const uint16x8_t own = vreinterpretq_u16_u8(vldrbq_gather_offset_z_u8(pixels + 2 * x, order, live));
        weigh_565(luma + x, own, Y_RED, Y_GREEN, Y_BLUE, Y_BIAS, live);
    }
    for (int32_t x = 0; coloured && 2 * x < count; x += 8) {
        const mve_pred16_t live = vctp16q((uint32_t)((count + 1) / 2 - x));
        const uint16x8_t own = vreinterpretq_u16_u8(vldrbq_gather_offset_z_u8(pixels + 4 * x, even_order, live));
        weigh_565(cb + x, own, CB_RED, CB_GREEN, CB_BLUE, C_BIAS, live);
        weigh_565(cr + x, own, CR_RED, CR_GREEN, CR_BLUE, C_BIAS, live);
    }

/* == blend_line == */
    for (int32_t x = 0; x < count; x += 8) {
        const uint16x8_t earlier = first ? vdupq_n_u16(1 << (ROW_BITS - 1)) : vldrhq_u16(sums + x);
        const uint16x8_t total = vmlaq_n_u16(earlier, vldrbq_u16(line + x), (uint16_t)weight);
        if (last) {
            vstrbq_u16(out + x, vshrq_n_u16(total, ROW_BITS));
        } else {
            vstrhq_u16(sums + x, total);
        }
    }

/* == resample_line == */
    for (int32_t x = 0; x < count; x += 8) { /* the weights of a pixel sum to 64 */
        const mve_pred16_t live = vctp16q((uint32_t)(count - x));
        const uint16x8_t places = vldrhq_z_u16(starts + x, live), each_pixel = vidupq_n_u16(0, 4);
        uint16x8_t total = vdupq_n_u16(1 << (COLUMN_BITS - 1));
        for (int32_t word = 0; word < words; word++) {
            const uint8_t *shares = (const uint8_t *)weights + 4 * (word * count + x);
            UNROLLED for (int32_t tap = 0; tap < 4; tap++) {
                const uint16x8_t values = vldrbq_gather_offset_u16(line + 4 * word + tap, places);
                total = vaddq_u16(total, vmulq_u16(values, vldrbq_gather_offset_u16(shares + tap, each_pixel)));
            }
        }
        vstrbq_p_u16(out + x, vshrq_n_u16(total, COLUMN_BITS), live);
    }

/* == weave_lines == */
    __asm__ volatile(HELIUM_LOOP(32, "vldrh.u32 q0, [%[upper]], #8\n vldrh.u32 q1, [%[lower]], #8\n"
                                     "vsli.32 q0, q1, #16\n vstrw.32 q0, [%[out]], #16\n")
                     : [upper] "+l"(upper), [lower] "+l"(lower), [out] "+r"(out)
                     : [count] "r"(count)
                     : "lr", "q0", "q1", "memory");
