"""What `fit` learns, and how it restores an image.

A `Model` joins a prior, a data term and what is known of the noise. Each of its parts is a
frozen record that checks its own shapes, so that no wrong one can reach a kernel.
"""
