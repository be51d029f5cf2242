"""The constructive cascade networks of Khoo and Gedeon: LoCC and SymLoCC."""
