"""
Analysis, synthesis and total variation
=======================================

The paper's comparison, with its two models pretrained, and the best model beside them.
"""

import matplotlib.pyplot as plt
from skimage import data

from sklearn_bilevel import TVDenoiser, add_noise, load_pretrained
from sklearn_bilevel.plotting import plot_filters

clean = data.camera()[90:250, 170:330]
noisy = add_noise(clean, noise_level=25, random_state=0)
models = {"TV": TVDenoiser().fit(add_noise([data.coins()], 25, 0), [data.coins()])}
for name in ("paper-synthesis", "paper-analysis", "gray"):
    models[name] = load_pretrained(name, noise_level=25)

_, axes = plt.subplots(2, 4, figsize=(12, 6), layout="constrained")
for (name, model), (above, below) in zip(models.items(), axes.T, strict=True):
    above.imshow(model.transform(noisy), cmap="gray", vmin=0, vmax=255)
    above.set_title(f"{name}: {model.score(noisy, clean):.2f} dB")
    above.set_axis_off()
    plot_filters(model, ax=below)
plt.show()
