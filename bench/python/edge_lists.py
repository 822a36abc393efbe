"""The indices that the scatter benchmarks share: real edge lists, and three made-up kinds."""

import gzip
import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io
import torch

EDGE = re.compile(r"(?P<src>\d+)\s*(?P<gap>[\s,;|])\s*(?P<dst>\d+)(\s*(?P=gap)(?P<rest>.*))?")
COMMENT = re.compile(r"%|//|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's failed formula


class Edges(NamedTuple):
    src: torch.Tensor
    dst: torch.Tensor
    sources: int
    targets: int


def add_argument(parser):
    parser.add_argument(
        "--edges", nargs="+", default=[], type=Path, metavar="FILE",
        help="`src dst` on each line, or Matrix Market; gzipped if named *.gz",
    )  # fmt: skip


def read(path):
    """Return a file's edges. Any line but an edge, a blank or a comment ends the program."""
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        lines = [line.strip() for line in file]
    if lines and lines[0].lower().lstrip("%").startswith("matrixmarket"):
        return read_matrix_market(path)
    rows = []
    for number, line in enumerate(lines, 1):
        if edge := EDGE.fullmatch(line):
            rows.append((int(edge["src"]), int(edge["dst"]), edge["rest"] or ""))
        elif line and not COMMENT.match(line):
            sys.exit(f"{path}, line {number}: expected two node numbers in UTF-8: {line[:80]!r}")
    if not rows:
        sys.exit(f"{path} has no edges")
    src, dst = (torch.tensor([row[column] for row in rows]) for column in (0, 1))
    if rows[0][2].strip() == str(len(rows) - 1) and src.argmax() == dst.argmax() == 0:
        sys.exit(f"{path} seems to start with a size line; put the %%MatrixMarket banner above it")
    return Edges(src, dst, int(src.max()) + 1, int(dst.max()) + 1)


def read_matrix_market(path):
    matrix = scipy.io.mmread(path)
    if isinstance(matrix, np.ndarray):
        sys.exit(f"{path} has Matrix Market's array format, which has no edges")
    return Edges(torch.tensor(matrix.row).long(), torch.tensor(matrix.col).long(), *matrix.shape)


def load(paths):
    """Return the files' edges and the made-up ones, by name."""
    if not paths:
        print("No --edges were given, so only made-up indices run.")
    lists = {path.name.partition(".")[0]: read(path) for path in paths}
    rng, nodes, count = np.random.default_rng(0), 20_000, 200_000
    zipf = np.arange(1, nodes + 1) ** -1.2
    made_up = {
        "uniform": rng.integers(nodes, size=count),
        "skewed": rng.choice(rng.permutation(nodes), count, p=zipf / zipf.sum()),
        "one-slot": np.full(count, nodes // 2),
    }
    if len(lists | made_up) < len(paths) + len(made_up):
        sys.exit(f"The edge lists' names must differ, from each other and from {list(made_up)}")
    src = torch.tensor(rng.integers(nodes, size=count))
    return lists | {
        name: Edges(src, torch.tensor(dst), nodes, nodes) for name, dst in made_up.items()
    }
