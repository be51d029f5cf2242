/* Random frames in every format, each in a block of exactly its size, so that a sanitizer sees any stray read. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#define CHECK(condition) ((condition) ? (void)0 : (void)(fprintf(stderr, "line %d\n", __LINE__), exit(1)))
#define CAPACITY 20000
#define BYTES MODEL_SCRATCH_BYTES

static uint32_t seed = 1, digest;
static model_box boxes[CAPACITY], others[CAPACITY];
static const int32_t pixel_bytes[] = {0, 1, 2, 3, 4, 2, 2, 1, 1, 2, 2, 3, 4, 3, 4};

static int32_t below(int32_t limit)
{
    seed = seed * 1664525u + 1013904223u;
    return (int32_t)((seed >> 8) % (uint32_t)limit);
}

static void *noise(size_t size)
{
    uint8_t *bytes = (uint8_t *)malloc(size);
    for (size_t at = 0; at < size; at++) {
        bytes[at] = (uint8_t)below(256);
    }
    return bytes;
}

static void check_row_by_row(const model_frame *frame, const model_options *options, size_t expected, size_t row_bytes, void *scratch)
{
    const int planes = frame->step == MODEL_NV12 || frame->step == MODEL_NV21;
    uint8_t *row = (uint8_t *)malloc(row_bytes), *chroma = (uint8_t *)malloc(row_bytes);
    size_t count;
    CHECK(model_begin(frame, options, scratch, BYTES) == MODEL_OK);
    for (int32_t y = 0; y < frame->height; y++) {
        CHECK(model_finish(others, CAPACITY, &count, scratch, BYTES) == MODEL_BAD_ORDER);
        memcpy(row, frame->pixels + y * frame->stride, row_bytes);
        memcpy(chroma, frame->pixels + planes * (frame->height + y / 2) * frame->stride, row_bytes);
        CHECK(model_add_row(row, planes ? chroma : NULL, scratch, BYTES) == MODEL_OK);
    }
    CHECK(model_add_row(row, chroma, scratch, BYTES) == MODEL_BAD_ORDER);
    CHECK(model_finish(others, CAPACITY, &count, scratch, BYTES) == MODEL_OK);
    CHECK(count == expected && !memcmp(boxes, others, count * sizeof *boxes));
    CHECK(model_add_row(row, chroma, scratch, BYTES) == MODEL_BAD_ORDER);
    free(row);
    free(chroma);
}

static void check_parts(const model_frame *frame, model_options options, size_t expected, void *scratch)
{
    size_t count, hits = 0;
    for (options.parts = 2 + below(4); options.part < options.parts; options.part++, hits += count) {
        CHECK(model_detect(frame, &options, others + hits, CAPACITY - hits, &count, scratch, BYTES) == MODEL_OK);
    }
    CHECK(model_group(others, hits, options.threshold) == expected && !memcmp(boxes, others, expected * sizeof *boxes));
}

static void check_refusals(model_frame frame, void *scratch)
{
    const model_region outside = {frame.width - 1, 0, 2, 1};
    model_options options = MODEL_DEFAULTS;
    size_t count;
    CHECK(model_detect(&frame, NULL, NULL, 1, &count, scratch, BYTES) == MODEL_NULL_POINTER);
    CHECK(model_detect(&frame, NULL, boxes, 1, &count, scratch, BYTES - 1) == MODEL_BAD_SCRATCH);
    CHECK(model_score(&frame, &outside, 1, boxes, scratch, BYTES) == MODEL_BAD_REGION);
    options.part = 1;
    CHECK(model_detect(&frame, &options, boxes, 1, &count, scratch, BYTES) == MODEL_BAD_OPTIONS);
    frame.stride = frame.width - 1;
    CHECK(model_detect(&frame, NULL, boxes, 1, &count, scratch, BYTES) == MODEL_BAD_FRAME);
    frame.height = MODEL_MAX_HEIGHT + 1;
    CHECK(model_begin(&frame, NULL, scratch, BYTES) == MODEL_BAD_FRAME);
}

int main(void)
{
    size_t total = 0;
    for (int32_t round = 0; round < 3 * MODEL_BGRA; round++) {
        const int32_t format = 1 + round % MODEL_BGRA, paired = format >= MODEL_YUYV && format <= MODEL_NV21;
        const int32_t width = (round % 5 ? below(MODEL_MAX_WIDTH) : MODEL_MAX_WIDTH - 1) + 1;
        const int32_t height = (round % 5 ? below(MODEL_MAX_HEIGHT) : MODEL_MAX_HEIGHT - 1) + 1;
        const int32_t rows = height + (format == MODEL_NV12 || format == MODEL_NV21 ? (height + 1) / 2 : 0);
        const int limited = round % 3 == 0;
        model_frame frame = {NULL, width + (paired & width), height, 0, format};
        const int32_t row_bytes = frame.width * pixel_bytes[format] - (format < MODEL_YUYV ? format - 1 : 0);
        model_options options = MODEL_DEFAULTS;
        model_region region = {0, 0, 1, 1};
        void *scratch = memset(malloc(BYTES), round, BYTES), *pixels;
        size_t count;
        frame.stride = row_bytes + below(5);
        frame.pixels = (const uint8_t *)(pixels = noise((size_t)((rows - 1) * frame.stride + row_bytes)));
        options.threshold = round % 2 * below(400);
        options.min_size += limited * below(1 + below(300));
        options.band_top = limited * below(height);
        options.band_bottom = limited ? options.band_top + below(9) : options.band_bottom;
        CHECK(model_detect(&frame, &options, boxes, CAPACITY, &count, scratch, BYTES) == MODEL_OK);
        total += count;
        check_row_by_row(&frame, &options, count, (size_t)row_bytes, scratch);
        if (!limited) {
            check_parts(&frame, options, count, scratch);
        }
        region.width += below(frame.width - (region.x = below(frame.width)));
        region.height += below(height - (region.y = below(height)));
        CHECK(model_score(&frame, &region, 1, boxes + count, scratch, BYTES) == MODEL_OK);
        for (size_t at = 0; at < (count + 1) * sizeof *boxes; at++) {
            digest = digest * 31 + ((const uint8_t *)boxes)[at];
        }
        check_refusals(frame, scratch);
        CHECK(round > 0 || model_self_test(scratch, BYTES) == 0);
        free(pixels);
        free(scratch);
    }
    CHECK(total > 50);
    printf("%s %lu\n", model_instruction_set(), (unsigned long)digest);
    return 0;
}
