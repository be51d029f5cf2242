/* A program that holds ENTRY and all that it needs. Its flash is this program's size, less the size without ENTRY. */
#ifdef ENTRY
#include "model.h"
#else
#define ENTRY main
#endif

int main(void)
{
    void (*volatile kept)(void) = (void (*)(void))ENTRY;
    return !kept;
}
