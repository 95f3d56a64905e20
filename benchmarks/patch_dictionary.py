"""A stand-in for K-SVD denoising, with a global dictionary that scikit-learn learns."""

import numpy as np
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d

PATCH, N_ATOMS, MAX_ATOMS = (8, 8), 256, 32
NOISE_GAIN = 1.15  # a patch is coded until its residual is this many noise levels


class PatchDictionary:
    """Codes every overlapping patch by orthogonal matching pursuit, and averages."""

    def __init__(self, clean: np.ndarray) -> None:
        rng = np.random.RandomState(0)
        samples = [
            extract_patches_2d(x / 255, PATCH, max_patches=400, random_state=rng)
            for x in clean
        ]
        rows = np.concatenate(samples).reshape(-1, np.prod(PATCH))
        learner = MiniBatchDictionaryLearning(
            N_ATOMS, alpha=0.15, max_iter=2, max_no_improvement=None, tol=0, random_state=0
        )
        atoms = learner.fit(rows - rows.mean(axis=1, keepdims=True)).components_
        self.atoms = (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype("f4")

    def denoise(self, images: list[np.ndarray], level: float) -> list[np.ndarray]:
        restored = []
        for image in images:
            patches = extract_patches_2d(image.astype("f4"), PATCH)
            rows = patches.reshape(len(patches), -1)  # a view, changed in place
            for chunk in np.array_split(rows, len(rows) // 4000 + 1):
                chunk -= self._residuals(chunk - chunk.mean(axis=1, keepdims=True), level)
            restored.append(reconstruct_from_patches_2d(patches, image.shape))
        return restored

    def _residuals(self, rows: np.ndarray, level: float) -> np.ndarray:
        """Pursue all rows at once: scikit-learn's pursuit takes them one by one."""
        active, chosen = np.arange(len(rows)), []
        for _ in range(MAX_ATOMS):
            unfinished = np.mean(rows[active] ** 2, axis=1) > (NOISE_GAIN * level) ** 2
            active, chosen = active[unfinished], [axis[unfinished] for axis in chosen]
            residual = rows[active]
            axis = self.atoms[np.abs(residual @ self.atoms.T).argmax(axis=1)]
            for earlier in chosen:
                axis -= np.vecdot(axis, earlier)[:, None] * earlier
            axis /= np.linalg.norm(axis, axis=1, keepdims=True)
            rows[active] = residual - np.vecdot(axis, residual)[:, None] * axis
            chosen.append(axis)
        return rows
