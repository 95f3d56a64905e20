"""Arrays of any axes and any size: choosing how to denoise one, and doing so in blocks."""
