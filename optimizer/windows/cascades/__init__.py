"""From annotated images to a cascade: samples, mining, stages, their assembly, and evaluation."""
