"""Images as users hold them, and the windows and tiles that they are cut into.

Past `containers`, an image is ``(channels, depth, height, width)``.
"""
