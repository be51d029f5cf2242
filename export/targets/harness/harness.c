/* Checks and times an exported model on a target. `docs/microcontroller.md` describes the two hooks and the output. */
#include "model.h"
#include "workload.h"

uint32_t sparsight_counter(void);
void sparsight_print(const char *text);

#ifndef PAINTED_WORDS
#define PAINTED_WORDS 1280
#endif
#define PAINT 0xA55A3CC3u
#define TEN(code) code code code code code code code code code code

static uint32_t scratch[MODEL_SCRATCH_BYTES / 4];
#ifndef WORKLOAD_FORMAT
#define WORKLOAD_STRIDE WORKLOAD_WIDTH
#define WORKLOAD_FORMAT 1
#endif
static const model_frame frame = {workload_pixels, WORKLOAD_WIDTH, WORKLOAD_HEIGHT, WORKLOAD_STRIDE, WORKLOAD_FORMAT};

#ifdef WORKLOAD_BOXES
static model_box boxes[WORKLOAD_BOXES + 1];
static size_t count;

static void run_whole(void) { model_detect(&frame, NULL, boxes, WORKLOAD_BOXES + 1, &count, scratch, sizeof scratch); }

/* Every candidate is checked, and not only those that reach the threshold. */
static void run_deepest(void)
{
    model_options options = MODEL_DEFAULTS;
    options.threshold = 0;
    model_detect(&frame, &options, boxes, WORKLOAD_BOXES + 1, &count, scratch, sizeof scratch);
}

static int wrong_boxes(void)
{
    const int32_t *found = (const int32_t *)(const void *)boxes;
    int wrong = count != WORKLOAD_BOXES;
    for (size_t index = 0; !wrong && index < count * sizeof *boxes / 4; index++) {
        wrong = found[index] != workload_boxes[index];
    }
    return wrong;
}
#else
static uint8_t features[MODEL_FEATURES];
static model_value_t values[MODEL_VALUES];
static model_score_t scores[MODEL_OUTPUTS];
static const model_region region = {0, 0, WORKLOAD_WIDTH, WORKLOAD_HEIGHT};

static void run_whole(void) { model_score(&frame, &region, 1, scores, scratch, sizeof scratch); }
static void run_network(void) { model_network(values, scores); }

/* A region that needs resizing takes the most stack. */
static void run_deepest(void)
{
    const model_region smaller = {0, 0, (WORKLOAD_WIDTH * 9 + 9) / 10, WORKLOAD_HEIGHT};
    model_score(&frame, &smaller, 1, scores, scratch, sizeof scratch);
}
#endif

static void report(const char *key, uint32_t value)
{
    char digits[13];
    char *first = digits + 11;
    digits[11] = '\n';
    digits[12] = '\0';
    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    *--first = ' ';
    sparsight_print("sparsight ");
    sparsight_print(key);
    sparsight_print(first);
}

static void run_nothing(void) {}
#if COUNTS_INSTRUCTIONS
static void run_nops(void) { TEN(TEN(TEN(__asm__ volatile("nop");))) }
#endif

/* Counter ticks of REPEATS calls, in the fastest of BURSTS bursts. */
static uint32_t fastest(void (*volatile run)(void))
{
    uint32_t least = UINT32_MAX;
    for (int burst = 0; burst < BURSTS; burst++) {
        const uint32_t start = sparsight_counter();
        uint32_t ticks;
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            run();
        }
        ticks = sparsight_counter() - start;
        least = ticks < least ? ticks : least;
    }
    return least;
}

/* The stack's depth is how much of a painted area a call overwrites. The stack must grow downwards. */
static volatile uint32_t *volatile painted;

static void paint_stack(void)
{
    volatile uint32_t area[PAINTED_WORDS];
    for (int index = 0; index < PAINTED_WORDS; index++) {
        area[index] = PAINT;
    }
    painted = area;
}

static uint32_t stack_bytes(void (*volatile run)(void))
{
    void (*volatile paint)(void) = paint_stack;
    uint32_t untouched = 0;
    paint();
    run();
    while (untouched < PAINTED_WORDS && painted[untouched] == PAINT) {
        untouched++;
    }
    return 4 * (PAINTED_WORDS - untouched);
}

int main(void)
{
    int failures = model_self_test(scratch, sizeof scratch);
    sparsight_counter(); /* the first call may start the counter */
    report("scratch", sizeof scratch);
    report("stack", stack_bytes(run_deepest));
#ifdef WORKLOAD_BOXES
    failures += wrong_boxes();
#endif
    report("nothing", fastest(run_nothing));
#if COUNTS_INSTRUCTIONS
    report("nops", fastest(run_nops));
#endif
    report("whole", fastest(run_whole));
#ifndef WORKLOAD_BOXES
    model_extract(&frame, &region, features, scratch, sizeof scratch);
    for (int index = 0; index < MODEL_FEATURES; index++) {
        values[index] = WORKLOAD_INPUT(features[index]);
    }
    report("network", fastest(run_network));
#endif
    report("failures", (uint32_t)failures);
    return 0;
}
