/* Runs an exported tracker on frames from standard input, and prints each frame's status, tracks and events.
 * A frame is four words (width, height, milliseconds, count), then its grey pixels or, without a detector, its boxes. */
#include <stdio.h>

#include "m_tracker.h"

#define MAX_BOXES 1024

static m_tracker tracker;
static m_box boxes[MAX_BOXES];
static m_track tracks[M_TRACKER_TRACKS];

#ifdef M_SCRATCH_BYTES
static size_t read_boxes(const int32_t *header)
{
    static uint32_t scratch[M_SCRATCH_BYTES / 4];
    static uint8_t pixels[M_MAX_WIDTH * M_MAX_HEIGHT];
    m_options options = M_DEFAULTS;
    const m_frame frame = {.pixels = pixels, .width = header[0], .height = header[1], .stride = header[0], .step = 1};
    size_t count = 0;
    options.threshold = 0;
    if (fread(pixels, (size_t)header[0], (size_t)header[1], stdin) > 0) {
        m_detect(&frame, &options, boxes, MAX_BOXES, &count, scratch, sizeof scratch);
    }
    return count;
}
#else
void m_box_values(const m_box *box, int32_t values[6])
{
    for (int index = 0; index < 6; index++) {
        values[index] = box->values[index];
    }
}

static size_t read_boxes(const int32_t *header)
{
    return fread(boxes, sizeof *boxes, (size_t)header[3], stdin);
}
#endif

int main(void)
{
    const m_point door[] = {{170, -20}, {160, 300}}, yard[] = {{0, 0}, {150, 0}, {100, 100}, {8192, 8192}, {0, 240}};
    int32_t header[4];
    if (m_tracker_init(&tracker) || m_tracker_add_shape(&tracker, door, 2) || m_tracker_add_shape(&tracker, yard, 5) ||
        m_tracker_add_shape(&tracker, door, 2) != M_TRACKER_BAD_ARGUMENT) {
        return 1;
    }
    while (fread(header, sizeof header, 1, stdin) == 1) {
        const int status = m_tracker_update(&tracker, boxes, read_boxes(header), header[0], header[1], header[2]);
        const size_t count = m_tracker_tracks(&tracker, tracks, M_TRACKER_TRACKS);
        printf("[%d, [", status);
        for (const m_track *one = tracks; one < tracks + count; one++) {
            printf("%s[%d, %d, %d, %d, %d, %d, %d]", one > tracks ? ", " : "", one->id, one->class_id, one->score, one->x,
                   one->y, one->width, one->height);
        }
        printf("], [");
        for (const m_event *one = tracker.events; one < tracker.events + tracker.event_count; one++) {
            printf("%s[%d, %d, %d]", one > tracker.events ? ", " : "", one->track, one->shape, one->kind);
        }
        printf("]]\n");
    }
    return 0;
}
