#pragma once
#include <string.h>

#include "frame.h"

enum { RGB565 = 2, GRAYSCALE = 4 };
enum { QQVGA = 4 };

static struct {
  int begin(int resolution, int format, int) { return resolution == QQVGA && format == (IN_COLOUR ? RGB565 : GRAYSCALE); }
  void readFrame(void *buffer) { memcpy(buffer, camera_frame, sizeof camera_frame); }
} Camera;
