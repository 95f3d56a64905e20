"""
Deconvolution
=============

`~sklearn_bilevel.deconvolve` needs only the image and its PSF. This is a crop of a larger
scene, blurred by a shaking camera and counted in photons.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data, restoration

from sklearn_bilevel import deconvolve

psf = np.zeros((13, 13))
psf[np.arange(13), [0, 2, 4, 5, 6, 7, 7, 7, 7, 8, 9, 10, 12]] = 1 / 13
scene, crop = 4.0 * data.camera(), np.s_[70:250, 150:330]
counts = np.random.default_rng(0).poisson(ndimage.convolve(scene, psf)[crop])

padded = np.pad(counts / 1.0, 13, "symmetric")
results = {
    "counts": counts,
    "Richardson-Lucy": restoration.richardson_lucy(padded, psf, 15, False)[13:-13, 13:-13],
    "deconvolve": deconvolve(counts, psf),
}
_, axes = plt.subplots(1, 3, figsize=(10, 3.8), layout="constrained")
for ax, (name, result) in zip(axes, results.items(), strict=True):
    ax.imshow(result, cmap="gray", vmin=0, vmax=scene.max())
    ax.set_title(f"{name}: RMS error {np.std(result - scene[crop]):.0f}")
    ax.set_axis_off()
plt.show()
