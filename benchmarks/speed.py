"""Time every public call on two threads, and compare with peers in the same process."""

import torch
from calls import CALLS
from common import run_parts
from ratios import RATIOS

if __name__ == "__main__":
    torch.set_num_threads(2)
    run_parts(__doc__, RATIOS + CALLS)
