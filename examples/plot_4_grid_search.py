"""
Searching over smoothing and noise level
========================================

The true noise level here is 20. The score is flat near it, and falls as ``smoothing``
rounds off TV's corner and so blurs edges.
"""

import matplotlib.pyplot as plt
from skimage import data
from skimage.util import view_as_blocks
from sklearn.model_selection import GridSearchCV

from sklearn_bilevel import TVDenoiser, add_noise

clean = view_as_blocks(data.camera()[64:320, 128:384], (64, 64)).reshape(-1, 64, 64)
noisy = add_noise(clean, noise_level=20, random_state=0)
grid = {"noise_level": [12, 16, 20, 25, 32], "smoothing": [0, 0.1, 0.3, 1]}
search = GridSearchCV(TVDenoiser(), grid, cv=2).fit(noisy, clean)
print(search.best_params_)

scores = search.cv_results_["mean_test_score"].reshape(5, 4)
figure, ax = plt.subplots(layout="constrained")
figure.colorbar(ax.imshow(scores, origin="lower"), label="PSNR, dB")
ax.set_xticks(range(4), grid["smoothing"])
ax.set_yticks(range(5), grid["noise_level"])
ax.set(xlabel="smoothing", ylabel="noise_level")
plt.show()
