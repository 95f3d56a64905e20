"""
A step before a classifier
==========================

With ``image_shape``, each row of a table is an image. ``y`` holds the labels, so the clean
rows go to the denoiser by name. Whether denoising helps depends on the classifier:
cross-validate it, as for any other step.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from sklearn_bilevel import AnalysisOperatorLearner, add_noise

clean, labels = load_digits(return_X_y=True)
noisy = add_noise(clean, noise_level=5, random_state=0)
X, X_test, y, y_test, clean, clean_test = train_test_split(
    noisy, labels, clean, random_state=0
)

denoiser = AnalysisOperatorLearner(
    16,
    penalty="log",
    filter_size=5,
    guide_layers=3,
    image_shape=(8, 8),
    max_iter=600,
    random_state=0,
)
tree = DecisionTreeClassifier(random_state=0)
print(f"accuracy on noisy digits: {tree.fit(X, y).score(X_test, y_test):.2f}")
pipeline = Pipeline([("denoise", denoiser), ("classify", tree)])
pipeline.fit(X, y, denoise__clean=clean)
print(f"accuracy after denoising: {pipeline.score(X_test, y_test):.2f}")

rows = {"noisy": X_test, "restored": denoiser.transform(X_test), "clean": clean_test}
_, axes = plt.subplots(3, figsize=(8, 3.4), layout="constrained")
for ax, (name, table) in zip(axes, rows.items(), strict=True):
    ax.imshow(np.hstack(table[:12].reshape(-1, 8, 8)), cmap="gray_r", vmin=0, vmax=16)
    ax.set(title=name, xticks=[], yticks=[])
plt.show()
