"""Building, running and measuring a model on the host, an emulator or a board."""
