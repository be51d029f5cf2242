/* x86 with AVX2 and FMA. Float sums are added in another order than in plain C. */
#include <immintrin.h>
#if TRY_AVX2
#include <cpuid.h>
enum { X86_ASKED = 1, X86_AVX2 = 2, X86_AVX_VNNI = 4, X86_AVX512_VNNI = 8, X86_VBMI = 16 };
#define ALL_BITS(word, bits) (((word) & (bits)) == (bits))
static __attribute__((noinline)) int ask_x86(void)
{
    unsigned a, b, c, d, saved, found = X86_ASKED;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !ALL_BITS(c, bit_FMA | bit_OSXSAVE) || __get_cpuid_max(0, NULL) < 7) {
        return X86_ASKED;
    }
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0)); /* the registers that the operating system keeps */
    __cpuid_count(7, 0, a, b, c, d);
    if (ALL_BITS(saved, 0x06) && ALL_BITS(b, bit_AVX2)) {
        found |= X86_AVX2;
        if (ALL_BITS(saved, 0xE0) && ALL_BITS(b, 1u << 16 | 1u << 30) && ALL_BITS(c, 1u << 11)) { /* F, BW and VNNI */
            found |= ALL_BITS(c, 1u << 1) ? X86_AVX512_VNNI | X86_VBMI : X86_AVX512_VNNI;
        }
        if (a >= 1) {
            __cpuid_count(7, 1, a, b, c, d);
            found |= ALL_BITS(a, 1u << 4) ? X86_AVX_VNNI : 0;
        }
    }
    return (int)found;
}
/* Asking takes microseconds, so the answer is kept. Threads that race store the same one. Zig's library does not
 * fill in what __builtin_cpu_supports reads. */
KERNEL int x86_has(int feature)
{
    static int answer;
    int known = __atomic_load_n(&answer, __ATOMIC_RELAXED);
    if (known == 0) {
        known = ask_x86();
        __atomic_store_n(&answer, known, __ATOMIC_RELAXED);
    }
    return known & feature;
}
#endif
#define LOAD_32(at) _mm_cvtsi32_si128((int)load_word(at))
#define SPREAD_32(at) _mm_set1_epi32((int)load_word(at))
#define LOAD_64(at) _mm_loadl_epi64((const __m128i *)(const void *)(at))
#define LOAD_128(at) _mm_loadu_si128((const __m128i *)(const void *)(at))
#define LOAD_256(at) _mm256_loadu_si256((const __m256i *)(const void *)(at))
#define LOAD_PAIR(low, high) _mm256_inserti128_si256(_mm256_castsi128_si256(LOAD_128(low)), LOAD_128(high), 1)
#define STORE_128(at, lanes) _mm_storeu_si128((__m128i *)(void *)(at), lanes)
#define STORE_256(at, lanes) _mm256_storeu_si256((__m256i *)(void *)(at), lanes)
#define TIMES_16(lanes, factor) _mm256_mullo_epi16(lanes, _mm256_set1_epi16(factor))
#define DOT_BYTES(values, weights) _mm256_madd_epi16(_mm256_maddubs_epi16(values, weights), _mm256_set1_epi16(1))
#define IN_ORDER(packed) _mm256_permute4x64_epi64(packed, 0xD8) /* packing takes 64 bits from each register in turn */
#define EVEN_WORDS(low, high) \
    _mm256_castps_si256(_mm256_shuffle_ps(_mm256_castsi256_ps(low), _mm256_castsi256_ps(high), 0x88))
/* The first `count` of 8 words. */
AVX2_KERNEL void store_words(void *at, __m256i words, int32_t count)
{
    if (count >= 8) {
        STORE_256(at, words);
    } else {
        _mm256_maskstore_epi32(
            (int *)at, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)), words);
    }
}
AVX2_KERNEL __m128i gather_4(const uint8_t *from, const uint16_t *at)
{
    const __m128i low = _mm_blend_epi32(SPREAD_32(from + at[0]), SPREAD_32(from + at[1]), 2);
    return _mm_blend_epi32(low, _mm_blend_epi32(SPREAD_32(from + at[2]), SPREAD_32(from + at[3]), 8), 12);
}
AVX2_KERNEL __m128i narrow_16(__m256i lanes)
{
    return _mm_packus_epi16(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
}
#define SUM_3(at) _mm256_add_epi16(_mm256_add_epi16(LOAD_256(at), LOAD_256((at) + 1)), LOAD_256((at) + 2))
AVX2_KERNEL __m256i sum_9(const uint16_t *at)
{
    return _mm256_add_epi16(_mm256_add_epi16(SUM_3(at), SUM_3(at + 3)), SUM_3(at + 6));
}
/* 16 pixels, 1 or 2 bytes apart, as 16-bit lanes. No byte past the last pixel is read. */
AVX2_KERNEL __m256i widen_16(const uint8_t *at, int32_t step)
{
    if (step == 1) {
        return _mm256_cvtepu8_epi16(LOAD_128(at));
    }
    return _mm256_and_si256(_mm256_srlv_epi32(LOAD_PAIR(at, at + 15), _mm256_setr_epi32(0, 0, 0, 0, 8, 8, 8, 8)),
                            _mm256_set1_epi16(255));
}
AVX2_KERNEL void store_halves(uint8_t *at, int32_t stride, __m128i lanes)
{
    COPY_BYTES(at, &lanes, 8);
    COPY_BYTES(at + stride, (const uint8_t *)&lanes + 8, 8);
}

/* == copy_row == */
    COPY_BYTES(out, source, (size_t)count);

/* == blend_rows == */
    if (count < 16 || step > 2) {
        blend_rows_portable(out, rows, stride, step, count, weights, taps);
        return;
    }
    /* Two groups of 16 pixels at a time. At the end of a row they overlap. */
    for (int32_t x = 0; x < count; x += 32) {
        const int32_t a = x < count - 16 ? x : count - 16, b = x + 16 < count - 16 ? x + 16 : count - 16;
        __m256i first = _mm256_set1_epi16(128), second = first;
        for (int32_t tap = 0; tap < taps; tap++) {
            const __m256i weight = _mm256_set1_epi16((int16_t)weights[tap]);
            const uint8_t *row = rows + tap * stride;
            first = _mm256_add_epi16(first, _mm256_mullo_epi16(widen_16(row + a * step, step), weight));
            second = _mm256_add_epi16(second, _mm256_mullo_epi16(widen_16(row + b * step, step), weight));
        }
        first = _mm256_packus_epi16(_mm256_srli_epi16(first, 8), _mm256_srli_epi16(second, 8));
        first = _mm256_permute4x64_epi64(first, 0xD8);
        STORE_128(out + a, _mm256_castsi256_si128(first));
        STORE_128(out + b, _mm256_extracti128_si256(first, 1));
    }

/* == transpose == */
    if (width < 8 || height < 8) {
        transpose_portable(out, out_stride, source, stride, width, height);
        return;
    }
    /* Blocks of 8x8, which overlap at the edges. */
    for (int32_t y = 0; y < height; y += 8) {
        for (int32_t x = 0; x < width; x += 8) {
            const ptrdiff_t top = y < height - 8 ? y : height - 8, left = x < width - 8 ? x : width - 8;
            const uint8_t *from = source + top * stride + left;
            uint8_t *to = out + left * out_stride + top;
            const __m128i a = _mm_unpacklo_epi8(LOAD_64(from), LOAD_64(from + stride));
            const __m128i b = _mm_unpacklo_epi8(LOAD_64(from + 2 * stride), LOAD_64(from + 3 * stride));
            const __m128i c = _mm_unpacklo_epi8(LOAD_64(from + 4 * stride), LOAD_64(from + 5 * stride));
            const __m128i d = _mm_unpacklo_epi8(LOAD_64(from + 6 * stride), LOAD_64(from + 7 * stride));
            const __m128i ab0 = _mm_unpacklo_epi16(a, b), ab1 = _mm_unpackhi_epi16(a, b);
            const __m128i cd0 = _mm_unpacklo_epi16(c, d), cd1 = _mm_unpackhi_epi16(c, d);
            store_halves(to, out_stride, _mm_unpacklo_epi32(ab0, cd0));
            store_halves(to + 2 * out_stride, out_stride, _mm_unpackhi_epi32(ab0, cd0));
            store_halves(to + 4 * out_stride, out_stride, _mm_unpacklo_epi32(ab1, cd1));
            store_halves(to + 6 * out_stride, out_stride, _mm_unpackhi_epi32(ab1, cd1));
        }
    }

/* == plane_moments == */
    const __m128i ones = _mm_set1_epi16(1);
    __m128i total = _mm_setzero_si128(), along_x = total, along_y = total;
    for (int32_t index = 0; index < count; index += 16) {
        const __m128i pixel = LOAD_128(pixels + index);
        total = _mm_add_epi32(total, _mm_sad_epu8(pixel, _mm_setzero_si128()));
        along_x = _mm_add_epi32(along_x, _mm_madd_epi16(_mm_maddubs_epi16(pixel, LOAD_128(xs + index)), ones));
        along_y = _mm_add_epi32(along_y, _mm_madd_epi16(_mm_maddubs_epi16(pixel, LOAD_128(ys + index)), ones));
    }
    total = _mm_hadd_epi32(_mm_hadd_epi32(total, along_x), _mm_hadd_epi32(along_y, along_y));
    moments[0] = _mm_cvtsi128_si32(total);
    moments[1] = _mm_extract_epi32(total, 1);
    moments[2] = _mm_extract_epi32(total, 2);

/* == subtract_plane == */
    const __m256i level = _mm256_set1_epi16((int16_t)plane[0]);
    const __m256i slope_x = _mm256_set1_epi16((int16_t)plane[1]), slope_y = _mm256_set1_epi16((int16_t)plane[2]);
    for (int32_t index = 0; index < count; index += 16) {
        const __m256i x = _mm256_mullo_epi16(_mm256_cvtepi8_epi16(LOAD_128(xs + index)), slope_x);
        const __m256i y = _mm256_mullo_epi16(_mm256_cvtepi8_epi16(LOAD_128(ys + index)), slope_y);
        const __m256i light = _mm256_srai_epi16(_mm256_add_epi16(_mm256_add_epi16(level, x), y), 6);
        const __m256i rest = _mm256_sub_epi16(widen_16(pixels + index, 1), light);
        STORE_128(out + index, narrow_16(rest));
    }

/* == mid_ranks == */
    const __m256i last = _mm256_set1_epi16(0x0F0E), factor = _mm256_set1_epi16((int16_t)scale);
    __m256i below = _mm256_setzero_si256();
    for (int32_t level = 0; level < 256; level += 16) {
        const __m256i here = LOAD_256(histogram + level);
        __m256i sums = _mm256_add_epi16(here, _mm256_slli_si256(here, 2)), halves, rank;
        sums = _mm256_add_epi16(sums, _mm256_slli_si256(sums, 4));
        sums = _mm256_add_epi16(sums, _mm256_slli_si256(sums, 8));
        halves = _mm256_shuffle_epi8(sums, last);
        sums = _mm256_add_epi16(_mm256_add_epi16(sums, _mm256_permute2x128_si256(halves, halves, 0x08)), below);
        below = _mm256_add_epi16(below, _mm256_add_epi16(halves, _mm256_permute2x128_si256(halves, halves, 0x01)));
        rank = _mm256_mulhi_epu16(_mm256_sub_epi16(_mm256_add_epi16(sums, sums), here), factor);
        STORE_128(ranks + level, narrow_16(rank));
    }

/* == add_edges == */
    if (count < 16 || step > 2) {
        add_edges_portable(sums, above, stride, step, count, height, threshold, polar);
        return;
    }
    for (int32_t x = 0; x < count; x += 16) {
        const int32_t left = x < count - 16 ? x : count - 16;
        /* 16-bit sums hold 128 rows of energy. */
        for (int32_t start = 0; start == 0 || start < height; start += 128) {
            const int32_t end = start + 128 < height ? start + 128 : height;
            const __m256i zero = _mm256_setzero_si256();
            __m256i totals[8] = {zero, zero, zero, zero, zero, zero, zero, zero};
            for (int32_t y = start; y < end; y++) {
                const uint8_t *top = above + y * stride + left * step, *middle = top + stride,
                              *bottom = middle + stride;
                const __m256i falling = _mm256_sub_epi16(widen_16(bottom + 2 * step, step), widen_16(top, step));
                const __m256i rising = _mm256_sub_epi16(widen_16(top + 2 * step, step), widen_16(bottom, step));
                const __m256i wide = _mm256_sub_epi16(widen_16(middle + 2 * step, step), widen_16(middle, step));
                const __m256i tall = _mm256_sub_epi16(widen_16(bottom + step, step), widen_16(top + step, step));
                const __m256i dx = _mm256_add_epi16(_mm256_add_epi16(falling, rising), _mm256_add_epi16(wide, wide));
                const __m256i dy = _mm256_add_epi16(_mm256_sub_epi16(falling, rising), _mm256_add_epi16(tall, tall));
                const __m256i across = _mm256_srli_epi16(_mm256_abs_epi16(dx), 2);
                const __m256i down = _mm256_srli_epi16(_mm256_abs_epi16(dy), 2);
                const __m256i major = _mm256_max_epi16(across, down), minor = _mm256_min_epi16(across, down);
                const __m256i near = _mm256_add_epi16(major, _mm256_srli_epi16(TIMES_16(minor, 5), 5));
                const __m256i far = _mm256_srli_epi16(_mm256_add_epi16(TIMES_16(major, 27), TIMES_16(minor, 18)), 5);
                const __m256i any = _mm256_max_epi16(near, far);
                const __m256i energy =
                    _mm256_and_si256(any, _mm256_cmpgt_epi16(any, _mm256_set1_epi16((int16_t)threshold)));
                const __m256i diagonal = _mm256_cmpgt_epi16(_mm256_slli_epi16(minor, 7), TIMES_16(major, 53));
                const __m256i slanted = _mm256_and_si256(diagonal, energy),
                              straight = _mm256_sub_epi16(energy, slanted);
                const __m256i stands = _mm256_and_si256(straight, _mm256_cmpgt_epi16(down, across));
                const __m256i rises = _mm256_and_si256(slanted, _mm256_srai_epi16(_mm256_xor_si256(dx, dy), 15));
                const __m256i lies = _mm256_sub_epi16(straight, stands), falls = _mm256_sub_epi16(slanted, rises);
                totals[0] = _mm256_add_epi16(totals[0], lies);
                totals[1] = _mm256_add_epi16(totals[1], falls);
                totals[2] = _mm256_add_epi16(totals[2], stands);
                totals[3] = _mm256_add_epi16(totals[3], rises);
                if (polar) {
                    const __m256i darkens = _mm256_srai_epi16(dy, 15);
                    totals[4] = _mm256_add_epi16(totals[4], _mm256_and_si256(lies, _mm256_srai_epi16(dx, 15)));
                    totals[5] = _mm256_add_epi16(totals[5], _mm256_and_si256(falls, darkens));
                    totals[6] = _mm256_add_epi16(totals[6], _mm256_and_si256(stands, darkens));
                    totals[7] = _mm256_add_epi16(totals[7], _mm256_and_si256(rises, darkens));
                }
            }
            for (int32_t orientation = 0; orientation < 8 && (polar || orientation < 4); orientation++) {
                int32_t *to = sums + orientation * STRIP + left;
                const __m256i low = _mm256_cvtepu16_epi32(_mm256_castsi256_si128(totals[orientation]));
                const __m256i high = _mm256_cvtepu16_epi32(_mm256_extracti128_si256(totals[orientation], 1));
                STORE_256(to, start ? _mm256_add_epi32(low, LOAD_256(to)) : low);
                STORE_256(to + 8, start ? _mm256_add_epi32(high, LOAD_256(to + 8)) : high);
            }
        }
    }

/* == dot_runs_int8 == */
    const __m128i ones = _mm_set1_epi16(1);
    __m128i total = _mm_setzero_si128();
    for (; runs >= 4; runs -= 4, offsets += 4, weights += 16) {
        total =
            _mm_add_epi32(total, _mm_madd_epi16(_mm_maddubs_epi16(gather_4(values, offsets), LOAD_128(weights)), ones));
    }
    for (; runs > 0; runs--, offsets++, weights += 4) {
        total = _mm_add_epi32(total,
                              _mm_madd_epi16(_mm_maddubs_epi16(LOAD_32(values + offsets[0]), LOAD_32(weights)), ones));
    }
    total = _mm_add_epi32(total, _mm_shuffle_epi32(total, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi32(total, _mm_shuffle_epi32(total, 0xB1)));

/* == ramp_abreast == */
    const __m128i sums = _mm_max_epi32(_mm_add_epi32(LOAD_128(totals), LOAD_128(scales)), _mm_setzero_si128());
    const __m128i ramps =
        _mm_srli_epi32(_mm_mullo_epi32(_mm_min_epi32(sums, LOAD_128(scales + 4)), LOAD_128(scales + 8)), 23);
    const int32_t word = _mm_cvtsi128_si32(_mm_shuffle_epi8(ramps, _mm_set1_epi32(0x0C080400)));
    COPY_BYTES(values, &word, 4);

/* == dot_spans == */
    __m256i a = _mm256_setzero_si256(), b = a, c = a, d = a;
    for (; steps > 0; steps--, offsets += ABREAST, weights += ABREAST * SPAN) {
        a = _mm256_add_epi32(a, DOT_BYTES(LOAD_256(values + offsets[0]), LOAD_256(weights)));
        b = _mm256_add_epi32(b, DOT_BYTES(LOAD_256(values + offsets[1]), LOAD_256(weights + SPAN)));
        c = _mm256_add_epi32(c, DOT_BYTES(LOAD_256(values + offsets[2]), LOAD_256(weights + 2 * SPAN)));
        d = _mm256_add_epi32(d, DOT_BYTES(LOAD_256(values + offsets[3]), LOAD_256(weights + 3 * SPAN)));
    }
    a = _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    c = _mm256_add_epi32(_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
    a = _mm256_add_epi32(_mm256_unpacklo_epi64(a, c), _mm256_unpackhi_epi64(a, c));
    STORE_128(totals, _mm_add_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)));

/* == dot_mirrored_int8 == */
    const __m128i reverse = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
    __m128i total = _mm_setzero_si128();
    for (; runs >= 4; runs -= 4, offsets += 4, weights += 16) {
        const __m128i products =
            _mm_maddubs_epi16(gather_4(values, offsets), _mm_shuffle_epi8(LOAD_128(weights), reverse));
        total = _mm_add_epi32(total, _mm_madd_epi16(products, _mm_set1_epi16(1)));
    }
    total = _mm_hadd_epi32(total, total);
    return _mm_cvtsi128_si32(_mm_hadd_epi32(total, total)) + dot_mirrored_int8_portable(values, offsets, weights, runs);

/* == dot_runs_float32 == */
    __m256 first = _mm256_setzero_ps(), second = first;
    __m128 total = _mm_setzero_ps();
    for (; runs >= 4; runs -= 4, offsets += 4, weights += 16) {
        const __m256 low = _mm256_loadu2_m128(values + offsets[1], values + offsets[0]);
        const __m256 high = _mm256_loadu2_m128(values + offsets[3], values + offsets[2]);
        first = _mm256_fmadd_ps(low, _mm256_loadu_ps(weights), first);
        second = _mm256_fmadd_ps(high, _mm256_loadu_ps(weights + 8), second);
    }
    for (; runs > 0; runs--, offsets++, weights += 4) {
        total = _mm_fmadd_ps(_mm_loadu_ps(values + offsets[0]), _mm_loadu_ps(weights), total);
    }
    first = _mm256_add_ps(first, second);
    total = _mm_add_ps(total, _mm_add_ps(_mm256_castps256_ps128(first), _mm256_extractf128_ps(first, 1)));
    total = _mm_add_ps(total, _mm_movehl_ps(total, total));
    return _mm_cvtss_f32(_mm_add_ss(total, _mm_movehdup_ps(total)));

/* == dot_row_int8 == */
    __m256i wide = _mm256_setzero_si256();
    __m128i total;
    for (; count >= 32; count -= 32, values += 32, weights += 32) {
        wide = _mm256_add_epi32(wide, DOT_BYTES(LOAD_256(values), LOAD_256(weights)));
    }
    total = _mm_add_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    if (count > 0) {
        const __m128i products = _mm_maddubs_epi16(LOAD_128(values), LOAD_128(weights));
        total = _mm_add_epi32(total, _mm_madd_epi16(products, _mm_set1_epi16(1)));
    }
    total = _mm_add_epi32(total, _mm_shuffle_epi32(total, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi32(total, _mm_shuffle_epi32(total, 0xB1)));

/* == dot_row_float32 == */
    __m256 first = _mm256_setzero_ps(), second = first;
    __m128 total;
    for (int32_t index = 0; index < count; index += 16) {
        first = _mm256_fmadd_ps(_mm256_loadu_ps(values + index), _mm256_loadu_ps(weights + index), first);
        second = _mm256_fmadd_ps(_mm256_loadu_ps(values + index + 8), _mm256_loadu_ps(weights + index + 8), second);
    }
    first = _mm256_add_ps(first, second);
    total = _mm_add_ps(_mm256_castps256_ps128(first), _mm256_extractf128_ps(first, 1));
    total = _mm_add_ps(total, _mm_movehl_ps(total, total));
    return _mm_cvtss_f32(_mm_add_ss(total, _mm_movehdup_ps(total)));

/* == copy_run == */
    COPY_BYTES(out + start, source + source_start, RUN);

/* == interleave_runs == */
    /* Four runs of eight rows at a time. At the end of a row they overlap. */
    for (int32_t index = 0; index < count; index += 16) {
        const ptrdiff_t start = index < count - 16 ? index : count - 16;
        const uint8_t *from = source + start;
        for (int32_t lane = 0; lane < BATCH; lane += 8) {
            const int32_t *at = starts + lane;
            uint8_t *to = batch + start * BATCH + lane * RUN;
            const __m256i a = LOAD_PAIR(from + at[0], from + at[4]), b = LOAD_PAIR(from + at[1], from + at[5]);
            const __m256i c = LOAD_PAIR(from + at[2], from + at[6]), d = LOAD_PAIR(from + at[3], from + at[7]);
            const __m256i ab0 = _mm256_unpacklo_epi32(a, b), ab1 = _mm256_unpackhi_epi32(a, b);
            const __m256i cd0 = _mm256_unpacklo_epi32(c, d), cd1 = _mm256_unpackhi_epi32(c, d);
            STORE_256(to, _mm256_unpacklo_epi64(ab0, cd0));
            STORE_256(to + RUN * BATCH, _mm256_unpackhi_epi64(ab0, cd0));
            STORE_256(to + 2 * RUN * BATCH, _mm256_unpacklo_epi64(ab1, cd1));
            STORE_256(to + 3 * RUN * BATCH, _mm256_unpackhi_epi64(ab1, cd1));
        }
    }

/* == dot_runs_batch == */
    __m256i first = _mm256_setzero_si256(), second = first;
    for (int32_t run = 0; run < runs; run++) {
        const uint8_t *lanes = batch + (size_t)offsets[run] * (size_t)spacing;
        const __m256i weight = _mm256_set1_epi32((int)load_word(weights + RUN * (size_t)run));
        first = _mm256_add_epi32(first, DOT_BYTES(LOAD_256(lanes), weight));
        second = _mm256_add_epi32(second, DOT_BYTES(LOAD_256(lanes + 32), weight));
    }
    STORE_256(totals, first);
    STORE_256(totals + 8, second);

/* == rescale_batch == */
#pragma GCC unroll 2
    for (int32_t lane = 0; lane < BATCH; lane += 8) {
        __m256i sums = _mm256_add_epi32(LOAD_256(totals + lane), _mm256_set1_epi32(bias));
        sums = _mm256_min_epi32(_mm256_max_epi32(sums, _mm256_setzero_si256()), _mm256_set1_epi32(limit));
        sums = _mm256_mullo_epi32(sums, _mm256_set1_epi32(multiplier));
        STORE_256(totals + lane, _mm256_srav_epi32(sums, _mm256_set1_epi32(shift)));
    }

/* == store_batch == */
    const __m256i shift = _mm256_set1_epi32(8 * within), mask = _mm256_sllv_epi32(_mm256_set1_epi32(255), shift);
#pragma GCC unroll 2
    for (int32_t lane = 0; lane < BATCH; lane += 8) {
        const __m256i others = _mm256_andnot_si256(mask, LOAD_256(lanes + RUN * lane));
        STORE_256(lanes + RUN * lane, _mm256_or_si256(others, _mm256_sllv_epi32(LOAD_256(values + lane), shift)));
    }

/* == resample_row == */
    for (int32_t x = 0; x < count; x += 8) {
        const uint16_t *at = firsts + x;
        __m256i total = _mm256_set1_epi32(32);
        __m128i narrow;
        for (int32_t run = 0; run < runs; run++) {
            const uint8_t *from = line + RUN * run;
            const __m256i pixels =
                _mm256_inserti128_si256(_mm256_castsi128_si256(gather_4(from, at)), gather_4(from, at + 4), 1);
            total = _mm256_add_epi32(total, DOT_BYTES(pixels, LOAD_256(shares + RUN * (run * count + x))));
        }
        total = _mm256_srli_epi32(total, 6);
        narrow = _mm_packus_epi32(_mm256_castsi256_si128(total), _mm256_extracti128_si256(total, 1));
        narrow = _mm_packus_epi16(narrow, narrow);
        COPY_BYTES(out + x, &narrow, 8);
    }

/* == slide_sums == */
    for (int32_t x = 0; x < count; x += 16) {
        const __m256i change = _mm256_sub_epi16(widen_16(entering + x, 1), widen_16(leaving + x, 1));
        STORE_256(sums + x, _mm256_add_epi16(LOAD_256(sums + x), change));
    }

/* == find_deviations == */
    for (int32_t x = 0; x < count; x += 16) {
        const __m256i total = _mm256_add_epi16(sum_9(sums + x), _mm256_set1_epi16(40));
        const __m128i mean = narrow_16(_mm256_mulhi_epu16(total, _mm256_set1_epi16(809))), pixel = LOAD_128(pixels + x);
        STORE_128(means + x, mean);
        STORE_128(deviations + x, _mm_sub_epi8(_mm_max_epu8(pixel, mean), _mm_min_epu8(pixel, mean)));
    }

/* == standardise == */
    /* Operands are below 2^24, so a float division that is cut to an integer equals the integer division. */
    const __m256i zero = _mm256_setzero_si256(), gain = _mm256_set1_epi32(CONTRAST_GAIN);
    for (int32_t x = 0; x < count; x += 16) {
        const __m256i rest = _mm256_sub_epi16(widen_16(pixels + x, 1), widen_16(means + x, 1));
        const __m256i spread = _mm256_add_epi16(sum_9(sums + x), _mm256_set1_epi16(CONTRAST_FLOOR));
        const __m256 low = _mm256_div_ps(_mm256_cvtepi32_ps(_mm256_madd_epi16(_mm256_unpacklo_epi16(rest, zero), gain)),
                                         _mm256_cvtepi32_ps(_mm256_unpacklo_epi16(spread, zero)));
        const __m256 high =
            _mm256_div_ps(_mm256_cvtepi32_ps(_mm256_madd_epi16(_mm256_unpackhi_epi16(rest, zero), gain)),
                          _mm256_cvtepi32_ps(_mm256_unpackhi_epi16(spread, zero)));
        __m256i contrast = _mm256_packs_epi32(_mm256_cvttps_epi32(low), _mm256_cvttps_epi32(high));
        contrast = _mm256_min_epi16(_mm256_max_epi16(contrast, _mm256_set1_epi16(-63)), _mm256_set1_epi16(63));
        STORE_128(out + x, narrow_16(_mm256_add_epi16(contrast, _mm256_set1_epi16(64))));
    }

/* == octave_row == */
    __m256i bits[4];
    (void)OCTAVE_LEVELS;
    for (int32_t part = 0; part < 4; part++) {
        const __m256i raised = _mm256_add_epi32(_mm256_cvtepu8_epi32(LOAD_64(pixels + 8 * part)), _mm256_set1_epi32(2));
        bits[part] = _mm256_srli_epi32(_mm256_slli_epi32(_mm256_castps_si256(_mm256_cvtepi32_ps(raised)), 6), 24);
    }
    const __m256i bytes =
        _mm256_packus_epi16(_mm256_packus_epi32(bits[0], bits[1]), _mm256_packus_epi32(bits[2], bits[3]));
    STORE_256(out, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));

/* == for convolve_run == */
/* Shift, add, clamp and store up to 8 positions, from a register of sums for each channel. */
AVX2_KERNEL INLINED void finish_avx2(const OutputGroup *group, int32_t x, const __m256i *sums, int32_t left)
{
    const __m256i transposed =
        _mm256_broadcastsi128_si256(_mm_setr_epi32(0x0C080400, 0x0D090501, 0x0E0A0602, 0x0F0B0703));
    __m256i shifted[4], low, high;
    UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
        shifted[channel] = _mm256_srav_epi32(sums[channel], _mm256_set1_epi32(group->shifts[channel]));
    }
    low = _mm256_packs_epi32(shifted[0], shifted[1]);
    high = _mm256_packs_epi32(shifted[2], shifted[3]);
    if (group->added) {
        const __m256i added = _mm256_shuffle_epi8(LOAD_256(group->added + 4 * x), transposed);
        low = _mm256_adds_epi16(low, _mm256_unpacklo_epi8(added, _mm256_setzero_si256()));
        high = _mm256_adds_epi16(high, _mm256_unpackhi_epi8(added, _mm256_setzero_si256()));
    }
    store_words(group->out + 4 * x, _mm256_shuffle_epi8(_mm256_packus_epi16(low, high), transposed), left);
}

AVX2_KERNEL INLINED void tile_avx2(const OutputGroup *group, int32_t x, int32_t length, int32_t left)
{
    __m256i sums[2][4];
    UNROLLED for (int32_t at = 0; at < length / 2; at++) {
        sums[at / 4][at % 4] = _mm256_set1_epi32(group->biases[at % 4]);
    }
    for (int32_t block = 0; block < group->blocks; block++) {
        const uint8_t *values = group->source + group->offsets[group->taps[block]] + 4 * x;
        UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
            const __m256i weights = _mm256_set1_epi32((int)load_word(group->weights + 16 * block + 4 * channel));
            UNROLLED for (int32_t part = 0; part < length / 8; part++) {
                const __m256i products = DOT_BYTES(LOAD_256(values + 32 * part), weights);
                __asm__("vpaddd %1, %0, %0" : "+x"(sums[part][channel]) : "x"(products)); /* or GCC copies the sums */
            }
        }
    }
    UNROLLED for (int32_t part = 0; part < length / 8; part++) {
        finish_avx2(group, x + 8 * part, sums[part], left - 8 * part);
    }
}

/* == convolve_run == */
    FOR_EACH_TILE(tile_avx2, 16, 8)

/* == split_words == */
    for (int32_t x = 0; x < pairs; x += 8) {
        const __m256i low = LOAD_256(source + 2 * x), high = LOAD_256(source + 2 * x + 8);
        store_words(even + x, IN_ORDER(EVEN_WORDS(low, high)), pairs - x);
        store_words(odd + x, IN_ORDER(EVEN_WORDS(_mm256_srli_epi64(low, 32), _mm256_srli_epi64(high, 32))), pairs - x);
    }

/* == double_words == */
    for (int32_t x = 0; x < count; x += 8) {
        const __m256i twice = _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3);
        store_words(out + x, _mm256_permutevar8x32_epi32(LOAD_256(source + x / 2), twice), count - x);
    }

/* == pick_bytes == */
    int32_t x = 0;
    if (step == 1) {
        COPY_BYTES(out, source, (size_t)count);
        return;
    }
    for (; step == 2 && x + 16 <= count; x += 16) {
        STORE_128(out + x, narrow_16(widen_16(source + 2 * x, 2)));
    }
    for (; step == 4 && x + 16 < count; x += 16) { /* the bytes after the last pixel may not exist */
        const __m256i low = _mm256_and_si256(LOAD_256(source + 4 * x), _mm256_set1_epi32(255));
        const __m256i high = _mm256_and_si256(LOAD_256(source + 4 * x + 32), _mm256_set1_epi32(255));
        STORE_128(out + x, narrow_16(IN_ORDER(_mm256_packus_epi32(low, high))));
    }
    if (x < count) {
        pick_bytes_portable(out + x, source + x * step, step, count - x);
    }

/* == for convert_rgb == */
KERNEL int32_t colour_weights(int32_t red, int32_t r, int32_t g, int32_t b)
{
    return (r & 255) << (8 * red) | (g & 255) << 8 | (b & 255) << (16 - 8 * red);
}
/* Two registers of pixels as 16 weighted sums, which fit 16 bits. Each 128 bits come from both in turn. */
AVX2_KERNEL __m256i weigh_pixels(__m256i low, __m256i high, __m256i weights, int16_t bias)
{
    const __m256i sums = _mm256_packs_epi32(DOT_BYTES(low, weights), DOT_BYTES(high, weights));
    return _mm256_srli_epi16(_mm256_add_epi16(sums, _mm256_set1_epi16(bias)), COLOUR_BITS);
}

/* == convert_rgb == */
    /* Four pixels in each 128 bits. The upper half is loaded so that it ends with its last pixel. */
    const __m256i of_3 = _mm256_setr_epi32(0x020100, 0x050403, 0x080706, 0xB0A09, 0x060504, 0x090807, 0xC0B0A, 0xF0E0D);
    const __m256i of_4 = _mm256_broadcastsi128_si256(_mm_setr_epi32(0x020100, 0x060504, 0x0A0908, 0x0E0D0C));
    const __m256i spread = step == 3 ? of_3 : of_4, woven = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    const __m256i to_y = _mm256_set1_epi32(colour_weights(red, Y_RED, Y_GREEN, Y_BLUE));
    const __m256i to_cb = _mm256_set1_epi32(colour_weights(red, CB_RED, CB_GREEN, CB_BLUE));
    const __m256i to_cr = _mm256_set1_epi32(colour_weights(red, CR_RED, CR_GREEN, CR_BLUE));
    const int32_t done = count < 32 ? 0 : count & -2;
    for (int32_t next = 0; next < done; next += 32) {
        const int32_t x = OVERLAPPING(next, done, 32);
        __m256i words[4], first, second;
        UNROLLED for (int32_t part = 0; part < 4; part++) {
            const uint8_t *from = pixels + (x + 8 * part) * step;
            words[part] = _mm256_shuffle_epi8(LOAD_PAIR(from, from + 8 * step - 16), spread);
        }
        first = weigh_pixels(words[0], words[1], to_y, Y_BIAS);
        second = weigh_pixels(words[2], words[3], to_y, Y_BIAS);
        STORE_256(luma + x, _mm256_permutevar8x32_epi32(_mm256_packus_epi16(first, second), woven));
        if (coloured) {
            const __m256i low = IN_ORDER(EVEN_WORDS(words[0], words[1])),
                          high = IN_ORDER(EVEN_WORDS(words[2], words[3]));
            first = _mm256_packus_epi16(weigh_pixels(low, high, to_cb, C_BIAS), weigh_pixels(low, high, to_cr, C_BIAS));
            first = _mm256_permutevar8x32_epi32(first, woven);
            STORE_128(cb + x / 2, _mm256_castsi256_si128(first));
            STORE_128(cr + x / 2, _mm256_extracti128_si256(first, 1));
        }
    }
    CONVERT_REST(convert_rgb_portable, done);

/* == blend_line == */
    for (int32_t x = 0; x < count; x += 16) {
        const __m256i earlier = first ? _mm256_set1_epi16(1 << (ROW_BITS - 1)) : LOAD_256(sums + x);
        const __m256i total = _mm256_add_epi16(earlier, TIMES_16(widen_16(line + x, 1), (int16_t)weight));
        if (last) {
            STORE_128(out + x, narrow_16(_mm256_srli_epi16(total, ROW_BITS)));
        } else {
            STORE_256(sums + x, total);
        }
    }

/* == resample_line == */
    const __m256i each_start =
        _mm256_setr_epi32(0, 0x02020202, 0x04040404, 0x06060606, 0x08080808, 0x0A0A0A0A, 0x0C0C0C0C, 0x0E0E0E0E);
    if (count < 8) {
        resample_line_portable(out, line, starts, weights, count, words);
        return;
    }
    for (int32_t next = 0; next < count; next += 8) {
        const int32_t x = OVERLAPPING(next, count, 8);
        __m256i total = _mm256_set1_epi32(1 << (COLUMN_BITS - 1));
        __m128i narrow;
        if (words == 1) { /* four pixels lie within 16 bytes */
            const __m256i own = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(LOAD_128(starts + x)), each_start);
            const __m256i places =
                _mm256_add_epi8(_mm256_sub_epi8(own, _mm256_shuffle_epi32(own, 0)), _mm256_set1_epi32(0x03020100));
            const __m256i values = _mm256_shuffle_epi8(LOAD_PAIR(line + starts[x], line + starts[x + 4]), places);
            total = _mm256_add_epi32(total, DOT_BYTES(values, LOAD_256(weights + 4 * x)));
        } else {
            for (int32_t word = 0; word < words; word++) {
                const __m256i low = _mm256_castsi128_si256(gather_4(line + 4 * word, starts + x));
                const __m256i values = _mm256_inserti128_si256(low, gather_4(line + 4 * word, starts + x + 4), 1);
                total = _mm256_add_epi32(total, DOT_BYTES(values, LOAD_256(weights + 4 * (word * count + x))));
            }
        }
        narrow = _mm_packs_epi32(_mm256_castsi256_si128(total), _mm256_extracti128_si256(total, 1));
        narrow = _mm_srli_epi16(narrow, COLUMN_BITS);
        _mm_storel_epi64((__m128i *)(void *)(out + x), _mm_packus_epi16(narrow, narrow));
    }

/* == weave_lines == */
    for (int32_t x = 0; x < count; x += 8) {
        const __m256i below = _mm256_slli_epi32(_mm256_cvtepu16_epi32(LOAD_128(lower + 2 * x)), 16);
        store_words(out + 4 * x, _mm256_or_si256(_mm256_cvtepu16_epi32(LOAD_128(upper + 2 * x)), below), count - x);
    }
