/* Start-up code and hooks for Arm's MPS2 and MPS3 boards, as QEMU emulates them at 128 ns an instruction.
 * FPGA is the address of the board's counters, and MEGAHERTZ their rate. */
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SECONDS REGISTER(FPGA + 0x10)
#define TICKS REGISTER(FPGA + 0x18)
#define CONFIGURATION_CONTROL REGISTER(0xE000ED14)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define INSTRUCTIONS_IN_512_TICKS (4000 / MEGAHERTZ)

enum { WRITE_TEXT = 0x04, STOP = 0x18, FINISHED = 0x20026, FAILED = 0x20023 };

extern uint32_t stack_top;
int main(void);

static void semihost(uint32_t operation, uintptr_t argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

/* An instruction lasts over two ticks, so the rounded count is exact. */
uint32_t sparsight_counter(void)
{
    const uint32_t ticks = TICKS;
    return (ticks >> 9) * INSTRUCTIONS_IN_512_TICKS + (((ticks & 511) * INSTRUCTIONS_IN_512_TICKS + 256) >> 9);
}

void sparsight_print(const char *text) { semihost(WRITE_TEXT, (uintptr_t)text); }

static void fault(void)
{
    sparsight_print("the processor faulted\n");
    semihost(STOP, FAILED);
}

static void run(void)
{
    const int status = main();
    const int wrapped = SECONDS >= 4294 / MEGAHERTZ;
    if (wrapped) {
        sparsight_print("too many instructions to count; measure a smaller frame\n");
    }
    semihost(STOP, status || wrapped ? FAILED : FINISHED);
}

/* The emulator loads data in place and starts with zeroed memory. */
void reset(void)
{
    void (*volatile later)(void) = run; /* not inlined, so that no vector register is saved before it is enabled */
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= 0xFu << 20;
    __asm__ volatile("dsb\n isb");
#endif
#ifndef __ARM_FEATURE_UNALIGNED
    CONFIGURATION_CONTROL |= 1u << 3; /* fault on unaligned access, as a Cortex-M0 does */
#endif
    later();
}

__attribute__((used, section(".vectors"))) static const struct {
    uint32_t *stack;
    void (*handlers[6])(void);
} vectors = {&stack_top, {reset, fault, fault, fault, fault, fault}};
