"""
A penalty of your own
=====================

A `~sklearn_bilevel.Penalty` is a function and its first two derivatives. This one levels
off, so that a strong edge costs no more than a moderate one.
"""

import matplotlib.pyplot as plt
from skimage import data

from sklearn_bilevel import AnalysisOperatorLearner, Penalty, add_noise, check_penalty
from sklearn_bilevel.plotting import plot_penalty

geman_mcclure = Penalty(
    value=lambda z, smoothing: z**2 / (1 + z**2 / 4),
    slope=lambda z, smoothing: 2 * z / (1 + z**2 / 4) ** 2,
    curvature=lambda z, smoothing: (2 - 1.5 * z**2) / (1 + z**2 / 4) ** 3,
)
check_penalty(geman_mcclure)  # raises, and says where, if a derivative is wrong

clean, test = [data.astronaut()[..., 1], data.coins()], data.camera()[60:300, 140:380]
noisy, noisy_test = add_noise(clean, 25, 0), add_noise(test, 25, 1)

_, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
penalties = {"l1": "l1", "log": "log", "Geman and McClure": geman_mcclure}
for ax, (name, penalty) in zip(axes, penalties.items(), strict=True):
    model = AnalysisOperatorLearner(
        24, penalty=penalty, filter_size=5, max_iter=300, n_jobs=-1, random_state=0
    ).fit(noisy, clean)
    plot_penalty(model, ax=ax).set_title(f"{name}: {model.score(noisy_test, test):.2f} dB")
plt.show()
