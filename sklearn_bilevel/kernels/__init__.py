"""Compiled arithmetic on images: the only code that knows of vector lanes and blocks.

Images here are contiguous ``(channels, depth, height, width)`` arrays, and filters are
``(n_filters, channels, depth, height, width)``. Kernels do not check their bounds, so the
functions that lay arrays out for them check every shape.
"""
