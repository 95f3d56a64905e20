"""
CT from few angles
==================

`~sklearn_bilevel.Reconstructor` joins a prior to any linear operator. Here that is the
Radon transform at 24 angles.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

from sklearn_bilevel import Reconstructor, add_noise
from sklearn_bilevel.operators import Radon

phantom = transform.resize(data.shepp_logan_phantom(), (128, 128))
angles = np.linspace(0, 180, 24, endpoint=False)
radon = Radon(phantom.shape, angles)
sinograms = [add_noise(radon.forward(phantom), 0.3, random_state=0)]

results = {"back-projection": transform.iradon(sinograms[0], angles, 128, circle=False)}
for prior in ("tv", "learned"):
    model = Reconstructor(radon, prior=prior, noise_level=0.3)
    (results[f'prior="{prior}"'],) = model.fit_transform(sinograms)

_, axes = plt.subplots(1, 3, figsize=(10, 3.8), layout="constrained")
for ax, (name, result) in zip(axes, results.items(), strict=True):
    ax.imshow(result, cmap="gray", vmin=0, vmax=0.5)
    ax.set_title(f"{name}: RMS error {np.std(result - phantom):.3f}")
    ax.set_axis_off()
plt.show()
