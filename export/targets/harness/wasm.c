/* The hooks for WebAssembly, which wasm.mjs supplies. */
#include <stdint.h>

__attribute__((import_name("counter"))) uint32_t host_counter(void);
__attribute__((import_name("print"))) void host_print(const char *text);
int main(void);

uint32_t sparsight_counter(void) { return host_counter(); }
void sparsight_print(const char *text) { host_print(text); }
__attribute__((export_name("run"))) int run(void) { return main(); }
