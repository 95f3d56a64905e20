"""
Correlated sensor noise
=======================

Real noise grows with brightness and is shared between neighbours. A model trained on white
noise can only smooth harder. A few seconds of fine-tuning on pairs do much better.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data

from sklearn_bilevel import AnalysisOperatorLearner, load_pretrained

rng = np.random.default_rng(0)


def photograph(scene):
    noise = ndimage.gaussian_filter(rng.normal(size=scene.shape), 0.8)
    return scene + noise / noise.std() * np.sqrt(20 + 2.0 * scene)


clean = [data.astronaut()[..., 1], data.coins()]
tuned = AnalysisOperatorLearner(init="gray-fast", max_iter=400, n_jobs=-1, random_state=0)
tuned.fit([photograph(scene) for scene in clean], clean)

test = data.camera()[60:300, 140:380]
noisy = photograph(test)
pictures = {"noisy": noisy}
for name, model in {
    "pretrained": load_pretrained("gray-fast"),
    "fine-tuned": tuned,
}.items():
    pictures[f"{name}: {model.score(noisy, test):.1f} dB"] = model.transform(noisy)

_, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
