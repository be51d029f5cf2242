"""C99 generation."""
