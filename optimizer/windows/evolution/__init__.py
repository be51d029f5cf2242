"""The papers' search for classifiers: genomes, operators, breeding and what a network costs."""
