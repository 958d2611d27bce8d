"""Times PyTorch's `copy_` on the views of `tensors.rs`, with one thread and with two."""

import statistics
import timeit

import torch

FLOATS = 12_000_000
SAME = (0, 1, 2, 3)

# A name, a shape, a permutation, and then a dimension, start and length to narrow to.
CASES = [
    ("contiguous", (1, 1, 3000, 4000), SAME, (0, 0, 1)),
    ("contiguous at an offset", (1, 1, 1, FLOATS + 3), SAME, (3, 3, FLOATS)),
    ("transposed", (1, 1, 3000, 4000), (0, 1, 3, 2), (0, 0, 1)),
    ("transposed, 2048 wide", (1, 1, 5856, 2048), (0, 1, 3, 2), (0, 0, 1)),
    ("NCHW to NHWC, 3 channels", (16, 3, 500, 500), (0, 2, 3, 1), (0, 0, 16)),
    ("NHWC to NCHW, 3 channels", (16, 500, 500, 3), (0, 3, 1, 2), (0, 0, 16)),
    ("NCHW to NHWC, 64 channels", (12, 64, 125, 125), (0, 2, 3, 1), (0, 0, 12)),
    ("NHWC to NCHW, 64 channels", (12, 125, 125, 64), (0, 3, 1, 2), (0, 0, 12)),
    ("heads and positions swapped", (25, 625, 12, 64), (0, 2, 1, 3), (0, 0, 25)),
    ("reversed dimensions", (50, 60, 40, 100), (3, 2, 1, 0), (0, 0, 100)),
    ("narrowed to 4000 of 5000", (1, 1, 3000, 5000), SAME, (3, 500, 4000)),
    ("narrowed to 3 of 4", (1, 1, 4_000_000, 4), SAME, (3, 1, 3)),
    ("narrowed to 1 of 2", (1, 1, FLOATS, 2), SAME, (3, 1, 1)),
]


def milliseconds(view: torch.Tensor, threads: int) -> float:
    """The median of 15 runs, after one more."""
    torch.set_num_threads(threads)
    target = torch.ones(view.shape)
    return 1e3 * statistics.median(timeit.repeat(lambda: target.copy_(view), number=1, repeat=16)[1:])


def main() -> None:
    print(f"{'PyTorch ' + torch.__version__:30} 1 thread  2 threads  (ms)")
    for name, shape, dims, narrowed in CASES:
        view = torch.rand(shape).permute(dims).narrow(*narrowed)
        # PyTorch has a blocked transpose only for matrices, so it gets the better of both forms.
        forms = [view, view.squeeze()] if 1 in view.shape else [view]
        one, two = (min(milliseconds(form, threads) for form in forms) for threads in (1, 2))
        print(f"{name:30} {one:8.2f} {two:10.2f}")


if __name__ == "__main__":
    main()
