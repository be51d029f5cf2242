#pragma once
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

extern "C" uint32_t sparsight_counter(void);
extern "C" void sparsight_print(const char *text);

static struct {
  explicit operator bool() const { return true; }
  void begin(long) {}
  void println(const char *text) { sparsight_print(text), sparsight_print("\n"); }
} Serial;

inline unsigned long millis() { return 0; }
void setup();
void loop();
