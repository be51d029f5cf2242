"""Labels from words: a large pretrained detector draws the boxes that a small one learns from."""
