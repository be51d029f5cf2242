/* The system's finest steady clock. Include this first. */
#if defined(_WIN32)
#include <stdint.h>
__declspec(dllimport) int __stdcall QueryPerformanceCounter(int64_t *); /* windows.h would define near, far, min... */
__declspec(dllimport) int __stdcall QueryPerformanceFrequency(int64_t *);
static inline uint64_t clock_ns(void)
{
    int64_t ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (uint64_t)(ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate);
}
#elif defined(__APPLE__)
#include <stdint.h>
#include <time.h>
/* CLOCK_MONOTONIC ticks in microseconds here. */
static inline uint64_t clock_ns(void) { return clock_gettime_nsec_np(CLOCK_UPTIME_RAW); }
#else
#define _POSIX_C_SOURCE 199309L
#include <stdint.h>
#include <time.h>
static inline uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}
#endif
