"""
Learning from pairs
===================

Three pairs of pictures are enough to learn filters that denoise a fourth.
"""

import matplotlib.pyplot as plt
from skimage import data

from sklearn_bilevel import AnalysisOperatorLearner, add_noise, plotting

clean = [data.astronaut()[..., 1], data.coins(), data.brick()]
noisy = add_noise(clean, noise_level=25, random_state=0)
model = AnalysisOperatorLearner(
    24, penalty="log", filter_size=5, max_iter=800, n_jobs=-1, random_state=0
).fit(noisy, clean)

test = data.camera()[60:300, 140:380]
noisy_test = add_noise(test, noise_level=25, random_state=1)
print(f"{model.score(noisy_test, test):.2f} dB")
plotting.plot_comparison(noisy_test, model.transform(noisy_test))
plt.show()

# %%
# What was learned: the filters, what each charges for a response, and the loss on the way.
_, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
plotting.plot_filters(model, ax=axes[0])
plotting.plot_penalty(model, ax=axes[1])
plotting.plot_loss_curve(model, ax=axes[2])
plt.show()
