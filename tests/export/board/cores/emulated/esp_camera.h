#pragma once
#include "frame.h"

enum { ESP_OK, PIXFORMAT_RGB565, PIXFORMAT_GRAYSCALE, FRAMESIZE_QQVGA, CAMERA_FB_IN_DRAM };

struct camera_config_t {
  int pin_pwdn, pin_reset, pin_xclk, pin_sccb_sda, pin_sccb_scl, pin_vsync, pin_href, pin_pclk;
  int pin_d0, pin_d1, pin_d2, pin_d3, pin_d4, pin_d5, pin_d6, pin_d7;
  int xclk_freq_hz, pixel_format, frame_size, fb_count, fb_location;
};

struct camera_fb_t {
  const uint8_t *buf;
  size_t len;
};

static camera_fb_t only_buffer = {camera_frame, sizeof camera_frame};

inline int esp_camera_init(const camera_config_t *config) {
  return config->pixel_format != (IN_COLOUR ? PIXFORMAT_RGB565 : PIXFORMAT_GRAYSCALE);
}
inline camera_fb_t *esp_camera_fb_get() { return &only_buffer; }
inline void esp_camera_fb_return(camera_fb_t *) {}
