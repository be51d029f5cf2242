"""Networks, model and run files, pixel kernels, back ends, scanning, and image and video input."""
