"""Seeded scenes and noise, on which the pretrained models are trained and measured.

An image here is ``(channels, height, width)``, with 1 or 3 channels.
"""
