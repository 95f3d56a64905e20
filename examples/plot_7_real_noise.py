"""
Real noise
==========

Real noise grows with brightness and is shared between neighbours.
`~sklearn_bilevel.estimate_noise` finds that from the image alone, and
`~sklearn_bilevel.denoise` uses it.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data

from sklearn_bilevel import denoise, estimate_noise
from sklearn_bilevel.plotting import plot_comparison, plot_noise

scene = data.camera()[60:360, 120:420]
grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=scene.shape), 0.7)
noisy = scene + grain / grain.std() * np.sqrt(20 + 2.0 * scene)

noise = estimate_noise(noisy)
print(noise)
plot_noise(noise)
plot_comparison(noisy, denoise(noisy, noise))
plt.show()
