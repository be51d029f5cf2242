/* The hooks for a target with an operating system. The counter counts nanoseconds. */
#define _POSIX_C_SOURCE 199309L
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#ifdef QEMU_TRACE
/* The emulator logs a line of fixed length for each instruction, so the log's size counts instructions. */
uint32_t sparsight_counter(void)
{
    struct stat log;
    return stat("trace.log", &log) == 0 ? (uint32_t)log.st_size : 0;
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
