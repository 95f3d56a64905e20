"""Learn a denoiser from three photographs, try it on a fourth, and save the picture."""

import numpy as np
from skimage import color, data, io

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, add_noise

clean = [255 * color.rgb2gray(data.astronaut()), data.coins(), data.brick()]
noisy = add_noise(clean, noise_level=25, random_state=0)
test_clean = data.camera()
test_noisy = add_noise(test_clean, noise_level=25, random_state=1)

models = {
    "total variation": TVDenoiser(n_jobs=-1),
    "learned filters": AnalysisOperatorLearner(
        penalty="log", max_time=20, n_jobs=-1, verbose=1, random_state=0
    ),
}
pictures = {"noisy": test_noisy}
for name, model in models.items():
    pictures[name] = model.fit(noisy, clean).transform(test_noisy)

for name, picture in pictures.items():
    psnr = 10 * np.log10(255**2 / np.mean((picture - test_clean) ** 2))
    print(f"{name:>16}: {psnr:.2f} dB")

side_by_side = np.hstack(list(pictures.values()))
io.imsave("quickstart.png", side_by_side.clip(0, 255).round().astype(np.uint8))
print("Saved them side by side in quickstart.png")
