/* The hooks for a target with an operating system. The counter counts nanoseconds. */
#include "clock.h"

#include <stdio.h>

#ifdef QEMU_COUNTER
#include <fcntl.h>
#include <unistd.h>

/* Instructions, from qemu_counter.c. */
uint32_t sparsight_counter(void)
{
    uint32_t count = 0;
    const int file = open("count", O_RDONLY);
    return read(file, &count, sizeof count) > 0 && close(file) == 0 ? count : 0;
}
#else
uint32_t sparsight_counter(void) { return (uint32_t)clock_ns(); }
#endif

void sparsight_print(const char *text) { fputs(text, stdout); }
