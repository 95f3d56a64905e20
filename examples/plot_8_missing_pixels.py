"""
Missing pixels
==============

NaN and masked pixels have no weight in the data term, so the prior fills them in.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

from sklearn_bilevel import add_noise, load_pretrained
from sklearn_bilevel.plotting import plot_comparison

clean = data.camera()[60:260, 160:360]
damaged = add_noise(clean, noise_level=10, random_state=0)
damaged[np.random.default_rng(0).random(clean.shape) < 0.3] = np.nan
damaged[:, 60:62] = damaged[140:142] = np.nan  # dead columns and rows

model = load_pretrained("paper-analysis", noise_level=10)
print(f"{model.score(damaged, clean):.2f} dB")
plot_comparison(damaged, model.transform(damaged))
plt.show()
