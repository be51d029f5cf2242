"""The overlay and the loop that draws it on video."""
