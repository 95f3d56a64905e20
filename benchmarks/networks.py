"""FFDNet and DnCNN as peers, on ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime


class Network:
    """Denoises images of 0 to 255, grey or with channels last."""

    def __init__(self, path: Path, n_threads: int = 2) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = n_threads
        # Or its idle threads would slow whatever is timed next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(path, options)
        self._inputs = [own.name for own in self._session.get_inputs()]

    def __call__(self, image: np.ndarray, level: float) -> np.ndarray:
        height, width = image.shape[:2]
        planes = np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32) / 255
        even = np.pad(planes, [(0, 0), (0, height % 2), (0, width % 2)], "edge")
        given = {"x": even[None], "sigma": np.full((1, 1, 1, 1), level / 255, np.float32)}
        (result,) = self._session.run(None, {name: given[name] for name in self._inputs})
        return 255 * result[0, :, :height, :width].transpose(1, 2, 0).reshape(image.shape)
