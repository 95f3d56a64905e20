"""Time every public call on two threads, and compare with peers in the same process."""

from calls import CALLS
from common import run_parts
from ratios import RATIOS

if __name__ == "__main__":
    run_parts(__doc__, RATIOS + CALLS)
