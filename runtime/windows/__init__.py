"""Window networks: the papers' sparse graphs on fixed features, and the cascades that scan with them."""
