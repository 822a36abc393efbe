"""What releases have promised, in promises/, still holds; and all that is public is documented."""

import dataclasses
import functools
import inspect
import itertools
import json
import os
import pickle
import re
import subprocess
from inspect import Parameter
from pathlib import Path

import pytest
import torch

import kernelyard as ky
import kernelyard.torch as kyt

ROOT = Path(__file__).parents[2]
PROMISES = Path(__file__).parent / "promises"
PREFIX = ky.install_prefix()
PROTOCOLS = ("__call__", "__len__", "__getitem__", "__array__", "__dlpack__", "__dlpack_device__")


def promised(file):
    lines = (PROMISES / file).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def words_in_code(*pages):
    """Return the words in backticks, outside code blocks."""
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    spans = re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", text))
    return set(re.findall(r"[-\w]+", " ".join(spans)))


# Python


def parse_signature(text):
    scope = {}
    exec(f"from __future__ import annotations\ndef function{text}: ...", scope)
    return inspect.signature(scope["function"])


def signature_of(function):
    if type(function).__name__ == "nb_method":  # its docstring opens with one
        signature = parse_signature(re.search(r"\(.*\)", function.__doc__)[0])
    else:
        signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return inspect.Signature([p for p in parameters if p.name != "self"])


@dataclasses.dataclass
class Public:
    docstring: str | None
    signature: inspect.Signature | None = None


def members_of(cls):
    for name in dir(cls):
        if (name.startswith("_") and name not in PROTOCOLS) or name in dir(Exception):
            continue
        member = getattr(cls, name)
        yield name, Public(member.__doc__, signature_of(member) if callable(member) else None)
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        described = re.search(rf"\n +{field.name}: (.*)", cls.__doc__)
        yield field.name, Public(described and described[1])


@functools.cache
def public_names():
    found = {}
    for module in (ky, kyt):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(value):
                found[path] = Public(value.__doc__, signature_of(value))
                continue
            is_made_by_users = value in (ky.LSTM, ky.Operation, ky.Stream)
            signature = signature_of(value.__init__) if is_made_by_users else None
            found[path] = Public(value.__doc__, signature)
            found |= {f"{path}.{name}": member for name, member in members_of(value)}
    return found


def serves_callers_of(new, old):
    """Tell whether each call that `old` takes means the same to `new`."""
    places = list(new.parameters)
    for place, was in enumerate(old.parameters.values()):
        now = new.parameters.get(was.name)
        if now is None or now.kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD):
            return False
        if was.kind != Parameter.KEYWORD_ONLY and places.index(was.name) != place:
            return False
        if was.default is not Parameter.empty and now.default != was.default:
            return False
    added = [p for p in new.parameters.values() if p.name not in old.parameters]
    return all(p.default is not Parameter.empty for p in added)


@pytest.mark.parametrize(
    ("new", "serves"),
    [
        ("(a, b=1, e=0, *, c=2, d=3)", True),
        ("(a=0, b=1, c=2)", True),
        ("(x, b=1, *, c=2)", False),
        ("(a, /, b=1, *, c=2)", False),
        ("(a, *, b=1, c=2)", False),
        ("(a, e=0, b=1, *, c=2)", False),
        ("(a, b=2, *, c=2)", False),
        ("(a, b=1, *, c=2, d)", False),
    ],
)
def test_a_signature_may_grow_but_not_change(new, serves):
    assert serves_callers_of(parse_signature(new), parse_signature("(a, b=1, *, c=2)")) == serves


def test_the_promised_python_names_keep_their_signatures():
    for line in promised("python.txt"):
        name, bracket, rest = line.partition("(")
        assert name in public_names()
        if bracket:
            old = parse_signature(bracket + rest)
            assert serves_callers_of(public_names()[name].signature, old), line


def python_lines():
    return [f"{name}{public.signature or ''}" for name, public in public_names().items()]


def test_nothing_in_python_is_public_without_a_promise():
    assert set(python_lines()) - set(promised("python.txt")) == set()
    for module in (ky, kyt):
        visible = {name for name in dir(module) if not name.startswith("_")}
        assert visible - {"torch", "torch_scatter"} == set(module.__all__)


def test_each_public_python_name_is_documented():
    of_torch = words_in_code("torch.md", "accelerate.md", "python.md")
    manual = {False: words_in_code("python.md"), True: of_torch}
    for path, public in public_names().items():
        name = path.rpartition(".")[2]
        if name in PROTOCOLS and name != "__call__":  # Python, NumPy or DLPack defines it
            continue
        assert re.search(r"[A-Z].*\.", public.docstring or ""), f"{path} has no docstring"
        words = {name, *(public.signature.parameters if public.signature else ())} - {"__call__"}
        assert words - manual[".torch." in path] == set(), f"the manual lacks these, of {path}"


def test_exported_programs_find_their_operators():
    for schema in map(torch._C.parse_schema, promised("torch_operators.txt")):
        operator = getattr(torch.ops.kernelyard, schema.name.partition("::")[2])
        assert operator.default._schema.is_backward_compatible_with(schema), str(schema)


def test_pickles_name_no_private_module():
    graph = kyt.pack_index(torch.tensor([1, 0]), 2)
    lstm = ky.LSTM.from_torch(torch.nn.LSTM(1, 1))
    snapshots = graph, lstm, ky.pack_matrix([[1.0]]), ky.pack_index([0], 1)
    for value in (ky.to_device([1.0], "cpu"), *snapshots, ky.Error(), ky.report(), ky.matmul):
        assert b"kernelyard" in pickle.dumps(value)
        assert not re.search(rb"kernelyard(\.torch)?\._", pickle.dumps(value))


def test_a_packed_index_that_the_first_release_pickled_opens():
    graph = pickle.loads((ROOT / "tests/release/0.1/packed_index.pickle").read_bytes())
    assert kyt.aggregate(torch.tensor([1.0, 2, 4, 8]), graph).tolist() == [2, 0, 9]


def test_records_are_no_tuples_so_that_they_can_gain_fields():
    assert not issubclass(ky.Timing, tuple)
    assert not issubclass(ky.Device, tuple)


@pytest.mark.parametrize("flag", ["include_self", "unique", "sorted"])
@pytest.mark.parametrize("value", ["max", None, [0], torch.ones(1)], ids=repr)
def test_a_flag_refuses_what_merely_has_a_truth(flag, value):
    target = torch.zeros(1)
    with pytest.raises(TypeError, match=f"{flag} is .*; expected True or False"):
        ky.scatter_add(target, [0], 1, **{flag: value})
    assert ky.scatter_add(target, [0], 1, **{flag: torch.ones(1).numpy().all()}) == 1


# The command line and the environment


def kernelyard(*arguments, cwd=None):
    command = [PREFIX / "bin/kernelyard", *arguments]
    patient = {**os.environ, "KERNELYARD_ISOLATE_SECONDS": "300"}
    return subprocess.run(command, cwd=cwd, env=patient, stdout=subprocess.PIPE, text=True).stdout


def facts_in(file):
    """A line stands for each combination of its comma-separated words."""
    lines = [[word.split(",") for word in line.split()] for line in promised(file)]
    return {fact for line in lines for fact in itertools.product(*line)}


@functools.cache
def options():
    """Return (command, option, what it takes): a word of a set, VALUE, or NOTHING."""
    found = set()
    commands = re.findall(r"(?m)^  ([a-z][-a-z]*) ", kernelyard("--help"))
    for command in ["", *commands]:
        usage = kernelyard(*command.split(), "--help")
        for name, takes in re.findall(
            r"(?m)^ +(?:-h, *)?(--[-a-z0-9]+|op\b)((?: [A-Z]{2}\S*)?)", usage
        ):
            words = re.search(r"\{(.*)\}", takes)
            for word in words[1].split(",") if words else ["VALUE" if takes else "NOTHING"]:
                found.add((command or "kernelyard", name, word))
    return found


def test_the_commands_have_exactly_the_promised_options():
    assert options() == facts_in("options.txt")


def test_each_command_and_option_is_documented():
    names = {name for fact in options() for name in fact[:2]} - {"op"}
    assert names - words_in_code("cli.md") == set()


def fields_of(value, path=""):
    """Yield each field's path and JSON type. A list's items share its path."""
    kinds = {dict: "object", list: "list", str: "string", bool: "boolean"}
    for item in value if isinstance(value, list) else [value]:
        for name, field in item.items() if isinstance(item, dict) else ():
            yield path + name, kinds.get(type(field), "number")
            if name != "example":
                yield from fields_of(field, f"{path}{name}.")


@pytest.fixture(scope="module")
def printed_fields(tmp_path_factory):
    folder = tmp_path_factory.mktemp("json")

    def fields(command, arguments=""):
        printed = kernelyard(command, *arguments.split(), "--json", cwd=folder)
        return {(command, *field) for field in fields_of(json.loads(printed))}

    found = fields("new-plugin", "mine")
    libraries = [f"-I{PREFIX}/include", f"-L{PREFIX}/lib", "-lkernelyard_plugin_sdk", "-lm"]
    compiler = ["cc", "-O2", "-shared", "-fPIC", "mine/mine.c", *libraries, "-o", "mine.so"]
    subprocess.run(compiler, cwd=folder, check=True)
    (folder / "junk.so").touch()
    return found.union(
        fields("check", "mine.so gemm 8x8x8"),
        fields("bench", "gemm 8x8x8 --rounds 1 --plugin-path junk.so"),
        fields("tune", "gemm 8x8x8 --plugins scalar --cache-dir junk.so"),  # so it has an error
        fields("explain", "gemm 8x8x8"),
        fields("report", "--plugins scalar"),
    )


def test_the_promised_json_fields_keep_their_types(printed_fields):
    assert facts_in("json_fields.txt") - printed_fields == set()


def test_each_json_field_is_documented(printed_fields):
    names = {path.rpartition(".")[2] for _, path, _ in printed_fields}
    assert names - words_in_code("cli.md", "c-api.md") == set()


def test_the_library_has_exactly_the_promised_variables_and_each_is_documented():
    source = "".join(file.read_text() for file in (ROOT / "core").rglob("*.[ch]pp"))
    names = set(re.findall(r'"(KERNELYARD_[A-Z_]+)"', source))
    assert names == set(promised("environment.txt"))
    assert names - words_in_code("c-api.md") == set()
