"""The cost of sharing a process: importing, an idle stream, and turns with PyTorch's threads."""

import harness  # isort: skip

import subprocess
import sys

import torch

import kernelyard as ky

IMPORT = (
    "import time, numpy; start = time.perf_counter(); import kernelyard; "
    "print(time.perf_counter() - start)"
)


def importing(_):
    seconds = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(11)]
    harness.verdict("ms to import after NumPy", harness.Times(seconds).median * 1e3, at_most=30)


def idle_stream(bench):
    a, b, c = torch.randn(3, 4, 4).numpy()
    stream = ky.Stream("cpu")
    for first_use in (None, stream):
        ky.matmul(a, b, c, stream=first_use)
    stream.wait()
    times = bench.race({
        "plain": lambda: ky.matmul(a, b, c),
        "stream": lambda: ky.matmul(a, b, c, stream=stream),
    })  # fmt: skip
    stream.wait()
    pairs = zip(times["stream"].rounds, times["plain"].rounds, strict=True)
    added = harness.Times([streamed - plain for streamed, plain in pairs])
    harness.verdict(
        f"ns that an idle stream adds to {times['plain']}", added.median * 1e9, at_most=100
    )


def alternating(bench, size):
    a, b, c = torch.randn(3, size, size)
    torch.testing.assert_close(ky.matmul(a, b, c), a @ b, atol=1e-3, rtol=1e-3)
    times = bench.race({
        "torch": lambda: torch.mm(a, b, out=c),
        "ours": lambda: ky.matmul(a, b, c),
        "both": lambda: (torch.mm(a, b, out=c), ky.matmul(a, b, c)),
    })  # fmt: skip
    pairs = zip(times["torch"].rounds, times["ours"].rounds, strict=True)
    share = times["both"] / harness.Times([sum(pair) for pair in pairs])
    what = (
        f"{size} cubed, in turn / alone (torch.mm {times['torch']}, ours {times['ours']}), {share}"
    )
    harness.verdict(what, share.median, at_most=1.15)


def main():
    bench = harness.Bench(__doc__, 6)
    cases = {"import": importing, "stream": idle_stream} | {
        f"alternating {size}": lambda bench, size=size: alternating(bench, size)
        for size in (128, 256, 1024)
    }
    for _, run in bench.select(cases):
        run(bench)


if __name__ == "__main__":
    main()
