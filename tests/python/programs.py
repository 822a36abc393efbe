"""Seeded programs of scatters, views, clones, cats and later writes, to compare with eager mode."""

import dataclasses
import itertools
import random

import torch

import kernelyard.torch as kyt

ARGUMENTS = {"a": (4, 4), "b": (4, 4), "c": (6,)}
NAMES = ", ".join([*ARGUMENTS, "index", "values"])


@dataclasses.dataclass
class Program:
    source: str
    roles: dict  # of each float argument: "plain", a "leaf", or "tracked" through a clone

    def function(self):
        scope = {"torch": torch, "kyt": kyt}
        exec(self.source, scope)
        return scope["program"]

    def outcome(self, function):
        """Call twice, and return all that a caller could see."""
        generator = torch.Generator().manual_seed(0)
        leaves = {
            name: torch.randint(-3, 4, shape, generator=generator, dtype=torch.float32)
            for name, shape in {**ARGUMENTS, "values": (64,)}.items()
        }
        for name, leaf in leaves.items():
            leaf.requires_grad_(self.roles[name] != "plain")
        given = {k: x if self.roles[k] == "leaf" else x.clone() for k, x in leaves.items()}
        index = torch.randint(2, (64,), generator=generator)
        first = function(**given, index=index)
        after_first = [x.detach().clone() for x in (*first, *given.values())]
        seen = [*first, *function(**given, index=index), *given.values()]
        if tracked := [x for x in seen if x.requires_grad]:
            sum((x * torch.arange(x.numel()).view(x.shape).cos()).sum() for x in tracked).backward()
        return {
            "values after one call": after_first,
            "values after two": [x.detach() for x in seen],
            "shared memory": [_share(x, y) for x, y in itertools.combinations(seen, 2)],
            "gradients": [
                torch.zeros_like(x) if x.grad is None else x.grad for x in leaves.values()
            ],
        }


def _share(x, y):
    """Tell whether two tensors have an element in common."""

    def addresses(tensor):
        count = tensor.untyped_storage().nbytes() // 4
        every = torch.arange(count) * 4 + tensor.untyped_storage().data_ptr()
        return every.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    return bool(torch.isin(addresses(x).flatten(), addresses(y).flatten()).any())


class _Writer:
    """Runs each line as it draws it, and so keeps only lines that eager mode takes."""

    def __init__(self, rng):
        self.rng, self.lines = rng, []
        self.scope = {"torch": torch, "kyt": kyt, "values": torch.ones(64)}
        self.scope["index"] = torch.zeros(64, dtype=torch.int64)
        self.scope |= {name: torch.ones(shape) for name, shape in ARGUMENTS.items()}
        self.names = list(ARGUMENTS)

    def pick(self):
        """Favour recent values, so that the steps depend on each other."""
        return self.rng.choices(self.names, [2 + i for i in range(len(self.names))])[0]

    def like(self, x):
        shape = self.scope[x].shape
        return self.rng.choice([name for name in self.names if self.scope[name].shape == shape])

    def view(self, x):
        tails = ".t() [1:] [:2] [::2] [1] [:,1] [:,1:] .view(-1) .view(2,-1) .diagonal() [None]"
        return x + self.rng.choice([*tails.split(), ".split(2)[1]", ".reshape(-1)"])

    def clone(self, x):
        return x + self.rng.choice([".clone()"] * 4 + [".contiguous()", " * 1", " + 0"])

    def computed(self, x):
        y = self.like(x)
        choices = [f"{x} * 2", f"{x} + {y}", f"{x} * {y}", f"{x} @ {y}", f"{x}.tanh()"]
        choices += [f"{x} - {y}.sum(0)", f"{x}[index[:len({x})]] + {y}", f"{x}[..., index[:4]] * 2"]
        return self.rng.choice([*choices, f"torch.zeros_like({x})", f"{x}.flip(0)"])

    def cat(self, x):
        return f"torch.cat([{x}, {self.like(x)}], {self.rng.choice([0, -1])})"

    def scatter(self, x):
        shape = list(self.scope[x].shape)
        axis = self.rng.randrange(len(shape)) if shape else 0
        shape[axis : axis + 1] = [3]
        count, start = torch.Size(shape).numel(), self.rng.randrange(8)
        grid, src = (f"{of}[{start}:{start + count}].view({shape})" for of in ("index", "values"))
        line, reduce = f"index[{start}:{start + 3}]", self.rng.choice
        if self.rng.random() < 0.2:
            y = self.like(x)  # eager mode doesn't define a source that overlaps the target
            src = f"{y}.narrow({axis}, 0, 3)" + ".clone()" * _share(self.scope[x], self.scope[y])
        return self.rng.choice([
            f"{x}.scatter_add_({axis}, {grid}, {src})",
            f"{x}.scatter_add_({axis}, {grid}, {src})",
            f"{x}.index_add_({axis}, {line}, {src})",
            f"{x}.scatter_({axis}, {grid}, {self.rng.choice([src, 5.0])})",
            f"{x}.scatter_reduce_({axis}, {grid}, {src}, {reduce(['amax', 'mean', 'prod'])!r}, "
            f"include_self={self.rng.random() < 0.5})",
            f"kyt.scatter_({x}, {line}, {src}, {axis})",
            f"kyt.scatter({x}, {line}, {src}, {axis}, {reduce(['add', 'max'])!r})",
            f"{x}.scatter_add({axis}, {grid}, {src})",
        ])  # fmt: skip

    def write(self, x):
        y = self.like(x)
        tails = [".zero_()", ".mul_(2)", f".add_({y}.clone())", f".copy_({y}.clone())"]
        return x + self.rng.choice([*tails, "[0].fill_(7)", ".index_put_((index[:1],), values[0])"])

    def add_line(self, step):
        while True:
            name, expression = f"t{len(self.lines)}", step(self.pick())
            try:
                result = eval(expression, self.scope)
            except (RuntimeError, IndexError, ValueError):
                continue
            if 0 < result.numel() <= 48 and 0 < result.dim() <= 3:
                break
        if any(result is self.scope[known] for known in self.names):
            self.lines.append(expression)
        else:
            self.scope[name] = result
            self.names.append(name)
            self.lines.append(f"{name} = {expression}")


def generate(seed):
    """Return a program that eager mode runs. Those of odd seeds have gradients."""
    rng = random.Random(seed)
    while True:
        writer = _Writer(rng)
        steps = writer.view, writer.clone, writer.computed, writer.cat, writer.scatter, writer.write
        drawn = [writer.scatter, *rng.choices(steps, (4, 3, 4, 1, 3, 2), k=rng.randint(3, 9))]
        rng.shuffle(drawn)
        for step in drawn:
            writer.add_line(step)
        results = ", ".join(writer.pick() for _ in range(rng.randint(1, 6)))
        source = "\n    ".join([f"def program({NAMES}):", *writer.lines, f"return ({results},)"])
        choices = ("plain", "leaf", "tracked") if seed % 2 else ("plain",)
        roles = {name: rng.choice(choices) for name in ARGUMENTS}
        program = Program(source, roles | {"values": "leaf" if seed % 2 else "plain"})
        try:
            program.outcome(program.function())
        except (RuntimeError, IndexError):  # such as a write to what the gradient needs
            continue
        return program
