"""What every model offers, and the files of models and runs."""
