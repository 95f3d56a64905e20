"""Image files: reading them piece by piece, and writing results that keep their meaning."""
