"""Training window networks: classifiers, identities and cascades."""
