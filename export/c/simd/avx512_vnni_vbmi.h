/* AVX-512 with shuffles of bytes across a whole register, as from Ice Lake and Zen 4. */
#define VBMI_KERNEL AVX512_VNNI_VBMI_KERNEL

/* == for convert_rgb == */
/* Two pairs of registers of pixels, each with its own weights, as 64 bytes in order. */
VBMI_KERNEL INLINED __m512i weigh_64(const __m512i *first, __m512i first_weights, const __m512i *second,
                                     __m512i second_weights, int32_t bias)
{
    const __m512i start = _mm512_set1_epi32(bias);
    const __m512i woven = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __m512i low = _mm512_packs_epi32(dot_512(start, first[0], first_weights), dot_512(start, first[1], first_weights));
    __m512i high = dot_512(start, second[0], second_weights);
    high = _mm512_packs_epi32(high, dot_512(start, second[1], second_weights));
    low = _mm512_packus_epi16(_mm512_srli_epi16(low, COLOUR_BITS), _mm512_srli_epi16(high, COLOUR_BITS));
    return _mm512_permutexvar_epi32(woven, low);
}

/* == convert_rgb == */
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i spread =
        _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(step * 0x010101)), _mm512_set1_epi32(0x020100));
    const __m512i last_spread = _mm512_add_epi8(spread, _mm512_set1_epi8((char)(64 - 16 * step)));
    const __m512i to_y = _mm512_set1_epi32(colour_weights(red, Y_RED, Y_GREEN, Y_BLUE));
    const __m512i to_cb = _mm512_set1_epi32(colour_weights(red, CB_RED, CB_GREEN, CB_BLUE));
    const __m512i to_cr = _mm512_set1_epi32(colour_weights(red, CR_RED, CR_GREEN, CR_BLUE));
    const int32_t done = count < 64 ? 0 : count & -2;
    for (int32_t next = 0; next < done; next += 64) {
        const int32_t x = OVERLAPPING(next, done, 64);
        __m512i words[4];
        UNROLLED for (int32_t part = 0; part < 4; part++) { /* the last load ends with its last pixel */
            const uint8_t *from = pixels + x * step + (part < 3 ? 16 * part * step : 64 * step - 64);
            __builtin_prefetch((const void *)((uintptr_t)from + 4096)); /* the CPU stops at the end of a page */
            words[part] = _mm512_permutexvar_epi8(part < 3 ? spread : last_spread, _mm512_loadu_si512(from));
        }
        _mm512_storeu_si512(luma + x, weigh_64(words, to_y, words + 2, to_y, Y_BIAS));
        if (coloured) {
            words[0] = _mm512_permutex2var_epi32(words[0], _mm512_add_epi32(lanes, lanes), words[1]);
            words[1] = _mm512_permutex2var_epi32(words[2], _mm512_add_epi32(lanes, lanes), words[3]);
            words[0] = weigh_64(words, to_cb, words, to_cr, C_BIAS);
            STORE_256(cb + x / 2, _mm512_castsi512_si256(words[0]));
            STORE_256(cr + x / 2, _mm512_extracti64x4_epi64(words[0], 1));
        }
    }
    if (done < count) {
        CONVERT_REST(convert_rgb_avx2, done);
    }

/* == for resample_line == */
VBMI_KERNEL INLINED void resample_near(uint8_t *out, const uint8_t *line, const uint16_t *starts, const int8_t *weights,
                                       int32_t count, int32_t words)
{
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i each_start = _mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x02020202));
    for (int32_t next = 0; next < count; next += 16) {
        const int32_t x = OVERLAPPING(next, count, 16);
        const __m512i own = _mm512_permutexvar_epi8(each_start, _mm512_castsi256_si512(LOAD_256(starts + x)));
        const __m512i within = _mm512_sub_epi8(own, _mm512_broadcastd_epi32(_mm512_castsi512_si128(own)));
        const __m512i places = _mm512_add_epi8(within, _mm512_set1_epi32(0x03020100));
        __m512i total = _mm512_set1_epi32(1 << (COLUMN_BITS - 1));
        UNROLLED for (int32_t word = 0; word < words; word++) { /* 16 pixels lie within `words` registers */
            const uint8_t *from = line + starts[x] + 4 * word;
            const __m512i low = _mm512_loadu_si512(from);
            const __m512i values = words == 1 ? _mm512_permutexvar_epi8(places, low)
                                              : _mm512_permutex2var_epi8(low, places, _mm512_loadu_si512(from + 64));
            total = dot_512(total, values, _mm512_loadu_si512(weights + 4 * (word * count + x)));
        }
        STORE_128(out + x, _mm512_cvtepi32_epi8(_mm512_srli_epi32(total, COLUMN_BITS)));
    }
}

/* == resample_line == */
    if (count < 16 || words > 2) {
        resample_line_avx2(out, line, starts, weights, count, words);
    } else if (words == 1) {
        resample_near(out, line, starts, weights, count, 1);
    } else {
        resample_near(out, line, starts, weights, count, 2);
    }
