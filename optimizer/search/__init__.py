"""What the searches of all families share: the archive, selection, costs, run folders and workers."""
