/* Bodies of row primitives for the DSP extension of Cortex-M4, M7 and M33: two 16-bit lanes in a word. Each gives the
 * bits of its Python definition, and reads and writes nothing outside what that does. */

/* == copy_row == */
    memcpy(out, source, (size_t)count);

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
        memcpy(out + left, &even, 4);
    }

/* == plane_moments == */
    uint32_t total = 0;
    int32_t along_x = 0, along_y = 0;
    for (int32_t index = 0; index < count; index += 4) {
        const uint32_t pixel = load_word(pixels + index);
        total = __usada8(pixel, 0, total);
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
    memcpy(out + start, source + source_start, RUN);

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
