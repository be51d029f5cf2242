/* Start-up code and hooks for QEMU's RISC-V `virt` machine. */
#include <stdint.h>

#define UART (*(volatile uint8_t *)0x10000000)
#define FINISHER (*(volatile uint32_t *)0x00100000)
#define FINISHED 0x5555
#define FAILED 0x13333

/* Control registers are reached through .insn, since newer assemblers leave them out of rv32imc. */
#define READ_CONTROL(number, value) __asm__ volatile(".insn i 0x73, 2, %0, x0, %1" : "=r"(value) : "i"((number) - 4096))
#define RETIRED 0xC02
#define RETIRED_HIGH 0xC82

int main(void);

uint32_t sparsight_counter(void)
{
    uint32_t count;
    READ_CONTROL(RETIRED, count);
    return count;
}

void sparsight_print(const char *text)
{
    while (*text) {
        UART = (uint8_t)*text++;
    }
}

__attribute__((aligned(4))) static void fault(void)
{
    sparsight_print("the processor faulted\n");
    FINISHER = FAILED;
}

__attribute__((used)) void run(void)
{
    uint32_t wrapped;
    int status;
    __asm__ volatile(".insn i 0x73, 1, x0, %0, 0x305" : : "r"(fault)); /* mtvec */
    status = main();
    READ_CONTROL(RETIRED_HIGH, wrapped);
    if (wrapped) {
        sparsight_print("too many instructions to count; measure a smaller frame\n");
    }
    FINISHER = status || wrapped ? FAILED : FINISHED;
}

__asm__(".pushsection .vectors, \"ax\"\n.global reset\nreset: la sp, stack_top\ntail run\n.popsection");
