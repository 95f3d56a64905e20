"""
No clean images
===============

``fit`` can learn from noisy images alone, and ``score`` can estimate the PSNR from them.
"""

import matplotlib.pyplot as plt
from skimage import data

from sklearn_bilevel import AnalysisOperatorLearner, add_noise
from sklearn_bilevel.plotting import plot_comparison

clean = data.coins()  # used only to check the estimate
noisy = add_noise(clean, noise_level=20, random_state=0)

model = AnalysisOperatorLearner(
    24, penalty="log", filter_size=5, max_iter=500, n_jobs=-1, random_state=0
).fit([noisy])

print(f"noise level: {model.noise_level_:.1f}")
print(f"estimated: {model.score(noisy, data_range=255):.1f} dB")
print(f"measured:  {model.score(noisy, clean, data_range=255):.1f} dB")
plot_comparison(noisy, model.transform(noisy))
plt.show()
