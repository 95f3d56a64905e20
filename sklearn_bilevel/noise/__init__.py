"""Making noise, and describing the noise in a set of images."""
