/* The hooks for a target with an operating system. The counter counts nanoseconds. */
#define _POSIX_C_SOURCE 199309L
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#ifdef QEMU_COUNTER
/* Instructions, from qemu_counter.c. */
uint32_t sparsight_counter(void)
{
    uint32_t count = 0;
    const int file = open("count", O_RDONLY);
    return read(file, &count, sizeof count) > 0 && close(file) == 0 ? count : 0;
}
#else
uint32_t sparsight_counter(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * 1000000000u + (uint32_t)now.tv_nsec;
}
#endif

void sparsight_print(const char *text)
{
    fputs(text, stdout);
}
