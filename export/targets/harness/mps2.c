/* Start-up code and hooks for the MPS2 Cortex-M boards, as QEMU emulates them. */
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define TIMER_CONTROL REGISTER(0x40000000)
#define TIMER_VALUE REGISTER(0x40000004)
#define TIMER_RELOAD REGISTER(0x40000008)
#define TIMER_WRAPPED REGISTER(0x4000000C)
#define CONFIGURATION_CONTROL REGISTER(0xE000ED14)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)

enum { WRITE_TEXT = 0x04, STOP = 0x18, FINISHED = 0x20026, FAILED = 0x20023 };

extern uint32_t stack_top;
int main(void);

static void semihost(uint32_t operation, uintptr_t argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

uint32_t sparsight_counter(void) { return ~TIMER_VALUE; }
void sparsight_print(const char *text) { semihost(WRITE_TEXT, (uintptr_t)text); }

static void fault(void)
{
    sparsight_print("the processor faulted\n");
    semihost(STOP, FAILED);
}

/* The emulator loads data in place and starts with zeroed memory. */
void reset(void)
{
#ifdef __ARM_FP
    COPROCESSOR_ACCESS |= 0xFu << 20;
    __asm__ volatile("dsb\n isb");
#endif
#ifndef __ARM_FEATURE_UNALIGNED
    CONFIGURATION_CONTROL |= 1u << 3; /* fault on unaligned access, as a Cortex-M0 does */
#endif
    TIMER_RELOAD = TIMER_VALUE = UINT32_MAX;
    TIMER_CONTROL = 9; /* count, and flag a wrap */
    main();
    if (TIMER_WRAPPED) {
        sparsight_print("too many instructions to count; measure a smaller frame\n");
    }
    semihost(STOP, TIMER_WRAPPED ? FAILED : FINISHED);
}

__attribute__((used, section(".vectors"))) static const struct {
    uint32_t *stack;
    void (*handlers[6])(void);
} vectors = {&stack_top, {reset, fault, fault, fault, fault, fault}};
