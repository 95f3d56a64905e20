"""The inner problem: an energy over one image, and its solvers.

Images here are contiguous ``(channels, depth, height, width)`` arrays, in units of the
noise level. Filters are ``(n_filters, channels, depth, height, width)``.
"""
