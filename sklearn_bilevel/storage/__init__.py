"""Model files: the archive, the model's named fields, and migrations from old versions."""
