"""Targets as they are really taken: finding them, matching them, and aligning them."""
