/* Runs an exported model on generated frames, each in a block of exactly its size, and prints a digest of all results.
 * Builds that use different instruction sets must print the same digest. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static uint32_t state = 1, digest;

static int32_t draw(int32_t count)
{
    state = state * 1664525u + 1013904223u;
    return (int32_t)((state >> 8) % (uint32_t)count);
}

static void absorb(const void *bytes, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        digest = digest * 31u + ((const uint8_t *)bytes)[index];
    }
}

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), exit(1)))

int main(void)
{
    const size_t bytes = MODEL_SCRATCH_BYTES;
    void *scratch = malloc(bytes);
    EXPECT(model_self_test(scratch, bytes) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        const int32_t most = round % 3 ? 330 : 40, step = 1 + draw(5) / 2, grain = 1 << draw(4), stark = draw(2);
        const int32_t width = 1 + draw(most < MODEL_MAX_WIDTH ? most : MODEL_MAX_WIDTH), height = 1 + draw(most < MODEL_MAX_HEIGHT ? most : MODEL_MAX_HEIGHT);
        const int32_t length = (width - 1) * step + 1, stride = length + draw(3), size = (height - 1) * stride + length;
        uint8_t *pixels = (uint8_t *)malloc((size_t)size);
        model_frame frame = {pixels, width, height, stride, step};
        model_region regions[3] = {{0, 0, width, height}, {draw(width), draw(height), 0, 0}, {0, 0, 0, 0}};
        regions[1].width = width - regions[1].x;
        regions[1].height = height - regions[1].y;
        regions[2].width = 1 + draw(width);
        regions[2].height = 1 + draw(height);
        for (int32_t at = 0; at < size; at++) {
            const int32_t above = at >= stride && (at / stride) % grain ? at - stride : (at % stride) % grain ? at - 1 : -1;
            pixels[at] = above >= 0 ? pixels[above] : (uint8_t)(stark ? 255 * draw(2) : draw(256));
        }
        memset(scratch, draw(2) ? 0xFF : draw(256), bytes);
#ifdef MODEL_DEFAULTS
        model_box out[64];
        model_options options = MODEL_DEFAULTS;
        size_t count = 0;
        options.threshold = 0;
        options.leniency = draw(2000);
        EXPECT(model_detect(&frame, &options, out, 64, &count, scratch, bytes) <= 0);
        absorb(out, count * sizeof *out);
        options.min_size--;
        EXPECT(model_detect(&frame, &options, out, 64, &count, scratch, bytes) == MODEL_BAD_OPTIONS);
        EXPECT(model_detect(&frame, NULL, out, 64, NULL, scratch, bytes) == MODEL_NULL_POINTER);
        EXPECT(model_detect(&frame, NULL, out, 64, &count, scratch, bytes - 1) == MODEL_BAD_SCRATCH);
        EXPECT(model_score(&frame, regions, 3, out, scratch, bytes) == MODEL_OK);
        absorb(out, 3 * sizeof *out);
#else
        model_score_t out[3 * MODEL_OUTPUTS];
        uint8_t features[MODEL_FEATURES];
        EXPECT(model_score(&frame, regions, 3, out, scratch, bytes) == MODEL_OK);
        absorb(out, sizeof *out == 2 ? sizeof out : 0); /* floats may differ in their last bits */
        EXPECT(out[0] >= -1e6f && out[0] <= 1e6f);
        EXPECT(model_extract(&frame, regions + 2, features, scratch, bytes) == MODEL_OK);
        absorb(features, sizeof features);
#ifdef MODEL_BATCH
        static uint8_t rows[MODEL_BATCH * MODEL_FEATURES], batch[MODEL_BATCH_BYTES];
        model_score_t together[MODEL_BATCH * MODEL_OUTPUTS];
        memcpy(rows + round % MODEL_BATCH * MODEL_FEATURES, features, sizeof features);
        model_network_batch(rows, together, batch);
        EXPECT(together[round % MODEL_BATCH * MODEL_OUTPUTS] == out[2 * MODEL_OUTPUTS]);
#endif
#endif
        EXPECT(model_score(&frame, regions, 3, out, scratch, bytes - 1) == MODEL_BAD_SCRATCH);
        EXPECT(model_score(&frame, regions, 3, out, NULL, bytes) == MODEL_NULL_POINTER);
        EXPECT(model_score(NULL, regions, 3, out, scratch, bytes) == MODEL_NULL_POINTER);
        regions[2].x = INT32_MAX;
        EXPECT(model_score(&frame, regions, 3, out, scratch, bytes) == MODEL_BAD_REGION);
        frame.height = MODEL_MAX_HEIGHT + 1;
        EXPECT(model_score(&frame, regions, 1, out, scratch, bytes) == MODEL_BAD_FRAME);
        free(pixels);
    }
    free(scratch);
    printf("%u\n", (unsigned)digest);
    return 0;
}
