"""
Denoising in one line
=====================

`~sklearn_bilevel.denoise` estimates the noise and applies the best pretrained model. The
residual should look like noise, and show nothing of the scene.
"""

import matplotlib.pyplot as plt
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from sklearn_bilevel import add_noise, denoise
from sklearn_bilevel.plotting import plot_comparison

clean = data.astronaut()[20:260, 110:350].astype(float)
noisy = add_noise(clean, noise_level=30, random_state=0)

restored = denoise(noisy, channel_axis=-1)

for name, image in {"noisy": noisy, "restored": restored}.items():
    print(f"{name}: {peak_signal_noise_ratio(clean, image, data_range=255):.2f} dB")
plot_comparison(noisy, restored, channel_axis=-1)
plt.show()
