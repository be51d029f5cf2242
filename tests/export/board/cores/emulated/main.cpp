#include "Arduino.h"

int main() {
  char line[32];
  setup();
  const uint32_t start = sparsight_counter();
  loop();
  snprintf(line, sizeof line, "%lu", (unsigned long)(sparsight_counter() - start));
  Serial.println(line);
  return 0;
}
