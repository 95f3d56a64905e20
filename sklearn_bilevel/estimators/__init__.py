"""The scikit-learn face: the only layer that knows of containers and of units."""
