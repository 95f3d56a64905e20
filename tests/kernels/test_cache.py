"""The cache of compiled code, between processes and between processors."""

import os
import subprocess
import sys
from pathlib import Path

PROGRAM = """
import numpy as np
from scipy import ndimage
from sklearn_bilevel.kernels import filter_bank, vectors
from sklearn_bilevel.model.guide import Guide
from sklearn_bilevel.model.layers import Layer

rng = np.random.default_rng(0)
image, filters = rng.normal(size=(9, 37)).astype("f4"), rng.normal(size=(11, 3, 3))
maps = filter_bank.analyze(filters[:, None, None], image[None, None, None])
expected = [ndimage.correlate(image, own) for own in filters]
assert np.allclose(maps.to_array()[0, :, 0], expected, atol=1e-4)
print(vectors.LANES)
"""
GUIDE = """
def layer(kind, source, weights):
    terms = np.zeros((len(weights), 1))
    return Layer(kind, 0, source, None, False, 1, weights, terms, terms[:, 1:])

filters -= filters.mean(axis=(1, 2), keepdims=True)
mixing = rng.normal(0, 0.1, (35, 11, 3, 3))
first = layer("filters", None, filters[:, None, None])
guide = Guide((first, layer("convolution", 0, mixing[:, :, None])))
hidden = np.array([ndimage.correlate(image, own) for own in filters])
signal = np.array([ndimage.correlate(hidden, own, mode="constant")[5] for own in mixing])
found = guide.advise(image[None, None, None]).weights.to_array()[0, :, 0]
assert np.allclose(found, 1 / (1 + signal**2), atol=1e-3)
"""
# Tells numba that the host has AVX-512, as a cache's other user might.
WIDE_HOST = """
from numba.core import codegen
codegen.get_host_cpu_features = lambda: "+avx512f"
"""
# Each process saves its signature only after the other has looked at the cache too.
RACE = """
import sys, time
from pathlib import Path
import numpy as np
from numba.core.caching import IndexDataCacheFile
from sklearn_bilevel.solvers.algebra import dot

folder, dtypes = Path(sys.argv[1]), sys.argv[2:]
opening = IndexDataCacheFile._open_for_write

def open_together(self, path):
    turn = len(list(folder.glob(f"turn-{dtypes[0]}-*")))
    (folder / f"turn-{dtypes[0]}-{turn}").touch()
    while len(list(folder.glob(f"turn-*-{turn}"))) < 2:
        time.sleep(0.01)
    time.sleep(0.3 * (turn + (dtypes[0] == "f4")) % 0.6)  # they take turns to be last
    return opening(self, path)

if len(dtypes) == 1:
    IndexDataCacheFile._open_for_write = open_together
for dtype in dtypes:
    assert dot(np.ones(9, dtype), np.ones(9, dtype)) == 9
print(sum(dot.compiled.stats.cache_hits.values()))
"""


def start(program, cache, *arguments, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | variables
    command = [sys.executable, "-c", program, *map(str, arguments)]
    root = Path(__file__).parents[2]
    return subprocess.Popen(command, env=environment, cwd=root, stdout=subprocess.PIPE)


def output(process):
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return int(printed)


def test_a_generic_cache_is_shared_between_narrow_and_wide_hosts(tmp_path):
    for host in ("", WIDE_HOST):
        assert output(start(host + PROGRAM, tmp_path, NUMBA_CPU_NAME="generic")) == 8


def test_kernels_are_right_with_wide_vectors_on_any_host(tmp_path):
    # A later "-avx512f" overrides the first, so LLVM splits each vector for this host.
    features = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "+avx512f,-avx512f"}
    assert output(start(PROGRAM + GUIDE, tmp_path, **features)) == 16


def test_two_processes_may_compile_other_signatures_at_once(tmp_path):
    racers = [start(RACE, tmp_path, tmp_path, dtype) for dtype in ("f4", "f8")]
    assert list(map(output, racers)) == [0, 0]
    assert output(start(RACE, tmp_path, tmp_path, "f4", "f8")) == 2
