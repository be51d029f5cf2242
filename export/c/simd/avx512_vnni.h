/* x86 with AVX-512 and its dot products of bytes. */
#define FIRST_OF_16(count) ((__mmask16)((count) >= 16 ? 0xFFFF : (count) > 0 ? (1 << (count)) - 1 : 0))
AVX512_VNNI_KERNEL __m512i dot_512(__m512i total, __m512i values, __m512i weights)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(values), "v"(weights)); /* GCC's intrinsic copies the total */
    return total;
}

/* == for convolve_run == */
AVX512_VNNI_KERNEL INLINED void tile_avx512(const OutputGroup *group, int32_t x, int32_t length, int32_t left)
{
    const __m512i transposed = _mm512_set4_epi32(0x0F0B0703, 0x0E0A0602, 0x0D090501, 0x0C080400);
    __m512i sums[5][4], values[5], shifts[4];
    UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
        UNROLLED for (int32_t part = 0; part < length / 16; part++) {
            sums[part][channel] = _mm512_set1_epi32(group->biases[channel]);
        }
    }
    for (int32_t block = 0; block < group->blocks; block++) {
        UNROLLED for (int32_t part = 0; part < length / 16; part++) {
            values[part] = _mm512_loadu_si512(group->source + group->offsets[group->taps[block]] + 4 * x + 64 * part);
        }
        UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
            const __m512i weights = _mm512_set1_epi32((int)load_word(group->weights + 16 * block + 4 * channel));
            UNROLLED for (int32_t part = 0; part < length / 16; part++) {
                sums[part][channel] = dot_512(sums[part][channel], values[part], weights);
            }
        }
    }
    UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
        shifts[channel] = _mm512_set1_epi32(group->shifts[channel]);
    }
    UNROLLED for (int32_t part = 0; part < length / 16; part++) {
        const __m512i *own = sums[part];
        __m512i low = _mm512_packs_epi32(_mm512_srav_epi32(own[0], shifts[0]), _mm512_srav_epi32(own[1], shifts[1]));
        __m512i high = _mm512_packs_epi32(_mm512_srav_epi32(own[2], shifts[2]), _mm512_srav_epi32(own[3], shifts[3]));
        if (group->added) {
            const __m512i added = _mm512_shuffle_epi8(_mm512_loadu_si512(group->added + 4 * x + 64 * part), transposed);
            low = _mm512_adds_epi16(low, _mm512_unpacklo_epi8(added, _mm512_setzero_si512()));
            high = _mm512_adds_epi16(high, _mm512_unpackhi_epi8(added, _mm512_setzero_si512()));
        }
        low = _mm512_shuffle_epi8(_mm512_packus_epi16(low, high), transposed);
        _mm512_mask_storeu_epi32(group->out + 4 * x + 64 * part, FIRST_OF_16(left - 16 * part), low);
    }
}

/* == convolve_run == */
    FOR_EACH_TILE(tile_avx512, 80, 32)

/* == split_words == */
    const __m512i evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    const __m512i odds = _mm512_add_epi32(evens, _mm512_set1_epi32(1));
    for (int32_t x = 0; x < pairs; x += 16) {
        const __m512i low = _mm512_loadu_si512(source + 2 * x), high = _mm512_loadu_si512(source + 2 * x + 16);
        _mm512_mask_storeu_epi32(even + x, FIRST_OF_16(pairs - x), _mm512_permutex2var_epi32(low, evens, high));
        _mm512_mask_storeu_epi32(odd + x, FIRST_OF_16(pairs - x), _mm512_permutex2var_epi32(low, odds, high));
    }

/* == double_words == */
    const __m512i twice = _mm512_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
    for (int32_t x = 0; x < count; x += 16) {
        const __m512i words = _mm512_permutexvar_epi32(twice, _mm512_loadu_si512(source + x / 2));
        _mm512_mask_storeu_epi32(out + x, FIRST_OF_16(count - x), words);
    }

/* == blend_line == */
    const __m512i weights = _mm512_set1_epi16((int16_t)weight), half = _mm512_set1_epi16(1 << (ROW_BITS - 1));
    for (int32_t x = 0; x < count; x += 32) {
        const __m512i weighted = _mm512_mullo_epi16(_mm512_cvtepu8_epi16(LOAD_256(line + x)), weights);
        const __m512i total = _mm512_add_epi16(first ? half : _mm512_loadu_si512(sums + x), weighted);
        if (last) {
            STORE_256(out + x, _mm512_cvtepi16_epi8(_mm512_srli_epi16(total, ROW_BITS)));
        } else {
            _mm512_storeu_si512(sums + x, total);
        }
    }

/* == weave_lines == */
    for (int32_t x = 0; x < count; x += 16) {
        const __m512i below = _mm512_slli_epi32(_mm512_cvtepu16_epi32(LOAD_256(lower + 2 * x)), 16);
        const __m512i words = _mm512_or_si512(_mm512_cvtepu16_epi32(LOAD_256(upper + 2 * x)), below);
        _mm512_mask_storeu_epi32(out + 4 * x, FIRST_OF_16(count - x), words);
    }
