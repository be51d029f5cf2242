/* x86 with AVX-VNNI: dot products of bytes in 256 bits. */

/* == for convolve_run == */
AVX_VNNI_KERNEL INLINED void tile_avx_vnni(const OutputGroup *group, int32_t x, int32_t length, int32_t left)
{
    __m256i sums[3][4], values[3];
    UNROLLED for (int32_t at = 0; at < length / 2; at++) {
        sums[at / 4][at % 4] = _mm256_set1_epi32(group->biases[at % 4]);
    }
    for (int32_t block = 0; block < group->blocks; block++) {
        UNROLLED for (int32_t part = 0; part < length / 8; part++) {
            values[part] = LOAD_256(group->source + group->offsets[group->taps[block]] + 4 * x + 32 * part);
        }
        UNROLLED for (int32_t channel = 0; channel < 4; channel++) {
            const __m256i weights = _mm256_set1_epi32((int)load_word(group->weights + 16 * block + 4 * channel));
            UNROLLED for (int32_t part = 0; part < length / 8; part++) {
                /* With the intrinsic, GCC copies the sums on every turn. */
                __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums[part][channel]) : "x"(values[part]), "x"(weights));
            }
        }
    }
    UNROLLED for (int32_t part = 0; part < length / 8; part++) {
        finish_avx2(group, x + 8 * part, sums[part], left - 8 * part);
    }
}

/* == convolve_run == */
    FOR_EACH_TILE(tile_avx_vnni, 24, 8)
