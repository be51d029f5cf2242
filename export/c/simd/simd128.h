/* WebAssembly's 128-bit vectors. */
#include <wasm_simd128.h>
/* Of four pixels, one to a word: the dot products of their bytes 0 and 2 with `even`, and of 1 and 3 with `odd`. */
KERNEL v128_t dot_words(v128_t words, v128_t even, v128_t odd)
{
    const v128_t low = wasm_i32x4_dot_i16x8(wasm_v128_and(words, wasm_i16x8_splat(255)), even);
    return wasm_i32x4_add(low, wasm_i32x4_dot_i16x8(wasm_u16x8_shr(words, 8), odd));
}

/* == for convolve_run == */
KERNEL INLINED void tile_simd128(const OutputGroup *group, int32_t x, int32_t length, int32_t left)
{
    v128_t sums[2][4];
    UNROLLED for (int32_t at = 0; at < length; at++) {
        sums[at / 4][at % 4] = wasm_i32x4_splat(group->biases[at % 4]);
    }
    for (int32_t block = 0; block < group->blocks; block++) {
        const uint8_t *values = group->source + group->offsets[group->taps[block]] + 4 * x;
        const v128_t bytes = wasm_v128_load(group->weights + 16 * block);
        const v128_t even = wasm_i16x8_shr(wasm_i16x8_shl(bytes, 8), 8), odd = wasm_i16x8_shr(bytes, 8);
        UNROLLED for (int32_t at = 0; at < length; at++) {
            const v128_t own_even = wasm_i32x4_splat(even[at % 4]), own_odd = wasm_i32x4_splat(odd[at % 4]);
            const v128_t products = dot_words(wasm_v128_load(values + at / 4 * 16), own_even, own_odd);
            sums[at / 4][at % 4] = wasm_i32x4_add(sums[at / 4][at % 4], products);
        }
    }
    UNROLLED for (int32_t part = 0; part < length / 4; part++) {
        const int32_t at = 4 * (x + 4 * part), stored = left - 4 * part;
        const v128_t transposed = wasm_i32x4_const(0x0C080400, 0x0D090501, 0x0E0A0602, 0x0F0B0703), *own = sums[part];
        const uint8_t *shifts = group->shifts;
        v128_t low = wasm_i16x8_narrow_i32x4(wasm_i32x4_shr(own[0], shifts[0]), wasm_i32x4_shr(own[1], shifts[1]));
        v128_t high = wasm_i16x8_narrow_i32x4(wasm_i32x4_shr(own[2], shifts[2]), wasm_i32x4_shr(own[3], shifts[3]));
        if (group->added) {
            const v128_t added = wasm_i8x16_swizzle(wasm_v128_load(group->added + at), transposed);
            low = wasm_i16x8_add_sat(low, wasm_u16x8_extend_low_u8x16(added));
            high = wasm_i16x8_add_sat(high, wasm_u16x8_extend_high_u8x16(added));
        }
        low = wasm_i8x16_swizzle(wasm_u8x16_narrow_i16x8(low, high), transposed);
        if (stored >= 4) {
            wasm_v128_store(group->out + at, low);
        }
        for (int32_t word = 0; stored < 4 && word < stored; word++) {
            wasm_v128_store32_lane(group->out + at + 4 * word, low, 0);
            low = wasm_i32x4_shuffle(low, low, 1, 2, 3, 0);
        }
    }
}

/* == convolve_run == */
    FOR_EACH_TILE(tile_simd128, 8, 4)

/* == for convert_rgb == */
/* Eight weighted sums of pixels, as bytes. */
KERNEL void store_colours(uint8_t *to, v128_t low, v128_t high, int32_t red, int16_t r, int16_t g, int16_t b,
                          int16_t bias)
{
    const int16_t first = red == 0 ? r : b, third = red == 0 ? b : r;
    const v128_t even = wasm_i16x8_make(first, third, first, third, first, third, first, third);
    const v128_t odd = wasm_i32x4_splat((uint16_t)g);
    v128_t sums = wasm_i16x8_narrow_i32x4(dot_words(low, even, odd), dot_words(high, even, odd));
    sums = wasm_u16x8_shr(wasm_i16x8_add(sums, wasm_i16x8_splat(bias)), COLOUR_BITS);
    wasm_v128_store64_lane(to, wasm_u8x16_narrow_i16x8(sums, sums), 0);
}

/* == convert_rgb == */
    const v128_t starts = wasm_i32x4_mul(wasm_i32x4_const(0, 0x010101, 0x020202, 0x030303), wasm_i32x4_splat(step));
    const v128_t spread = wasm_i32x4_add(starts, wasm_i32x4_splat(0x020100));
    int32_t x = 0;
    for (; (x + 12) * step + 16 <= count * step; x += 16) {
        v128_t words[4];
        UNROLLED for (int32_t part = 0; part < 4; part++) {
            words[part] = wasm_i8x16_swizzle(wasm_v128_load(pixels + (x + 4 * part) * step), spread);
        }
        store_colours(luma + x, words[0], words[1], red, Y_RED, Y_GREEN, Y_BLUE, Y_BIAS);
        store_colours(luma + x + 8, words[2], words[3], red, Y_RED, Y_GREEN, Y_BLUE, Y_BIAS);
        if (coloured) {
            const v128_t low = wasm_i32x4_shuffle(words[0], words[1], 0, 2, 4, 6);
            const v128_t high = wasm_i32x4_shuffle(words[2], words[3], 0, 2, 4, 6);
            store_colours(cb + x / 2, low, high, red, CB_RED, CB_GREEN, CB_BLUE, C_BIAS);
            store_colours(cr + x / 2, low, high, red, CR_RED, CR_GREEN, CR_BLUE, C_BIAS);
        }
    }
    CONVERT_REST(convert_rgb_portable, x);
