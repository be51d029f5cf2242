/* Bodies of row primitives for x86 with AVX2 and FMA. Each gives the bits of its Python definition; float sums are
 * added in another order. None reads or writes outside what its definition does. */

/* == copy_row == */
    memcpy(out, source, (size_t)count);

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
                const uint8_t *top = above + y * stride + left * step, *middle = top + stride, *bottom = middle + stride;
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
                const __m256i energy = _mm256_and_si256(any, _mm256_cmpgt_epi16(any, _mm256_set1_epi16((int16_t)threshold)));
                const __m256i diagonal = _mm256_cmpgt_epi16(_mm256_slli_epi16(minor, 7), TIMES_16(major, 53));
                const __m256i slanted = _mm256_and_si256(diagonal, energy), straight = _mm256_sub_epi16(energy, slanted);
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
        total = _mm_add_epi32(total, _mm_madd_epi16(_mm_maddubs_epi16(gather_4(values, offsets), LOAD_128(weights)), ones));
    }
    for (; runs > 0; runs--, offsets++, weights += 4) {
        total = _mm_add_epi32(total, _mm_madd_epi16(_mm_maddubs_epi16(LOAD_32(values + offsets[0]), LOAD_32(weights)), ones));
    }
    total = _mm_add_epi32(total, _mm_shuffle_epi32(total, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi32(total, _mm_shuffle_epi32(total, 0xB1)));

/* == ramp_abreast == */
    const __m128i sums = _mm_max_epi32(_mm_add_epi32(LOAD_128(totals), LOAD_128(scales)), _mm_setzero_si128());
    const __m128i ramps = _mm_srli_epi32(_mm_mullo_epi32(_mm_min_epi32(sums, LOAD_128(scales + 4)), LOAD_128(scales + 8)), 23);
    const int32_t word = _mm_cvtsi128_si32(_mm_shuffle_epi8(ramps, _mm_set1_epi32(0x0C080400)));
    memcpy(values, &word, 4);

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
        const __m128i products = _mm_maddubs_epi16(gather_4(values, offsets), _mm_shuffle_epi8(LOAD_128(weights), reverse));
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
    memcpy(out + start, source + source_start, RUN);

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
            const __m256i pixels = _mm256_inserti128_si256(_mm256_castsi128_si256(gather_4(from, at)), gather_4(from, at + 4), 1);
            total = _mm256_add_epi32(total, DOT_BYTES(pixels, LOAD_256(shares + RUN * (run * count + x))));
        }
        total = _mm256_srli_epi32(total, 6);
        narrow = _mm_packus_epi32(_mm256_castsi256_si128(total), _mm256_extracti128_si256(total, 1));
        narrow = _mm_packus_epi16(narrow, narrow);
        memcpy(out + x, &narrow, 8);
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
        const __m256 high = _mm256_div_ps(_mm256_cvtepi32_ps(_mm256_madd_epi16(_mm256_unpackhi_epi16(rest, zero), gain)),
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
    const __m256i bytes = _mm256_packus_epi16(_mm256_packus_epi32(bits[0], bits[1]), _mm256_packus_epi32(bits[2], bits[3]));
    STORE_256(out, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
