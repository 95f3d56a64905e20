"""
A film of few photons
=====================

Told that an axis is time, `~sklearn_bilevel.denoise` lets neighbouring frames help each
other. Here a cell drifts, and gives about three photons a pixel.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data

from sklearn_bilevel import denoise

cell = data.cell()[280:480, 330:530] / 60
film = np.array(
    [ndimage.shift(cell, (0.6 * t, -0.4 * t), order=1, mode="mirror") for t in range(12)]
)
counts = np.random.default_rng(0).poisson(film)

results = {
    "counts": counts,
    "frame by frame": denoise(counts, axes="IYX"),
    "as a film": denoise(counts, axes="TYX"),
}
_, axes = plt.subplots(1, 3, figsize=(10, 3.8), layout="constrained")
for ax, (name, result) in zip(axes, results.items(), strict=True):
    ax.imshow(result[6], cmap="gray", vmin=0, vmax=film.max())
    ax.set_title(f"{name}: RMS error {np.std(result - film):.3f}")
    ax.set_axis_off()
plt.show()
