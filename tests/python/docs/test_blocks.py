"""Every code block of the manual is tested against the install, in the way that its fence says.

    ```python         runs, after the page's earlier ones
    ```c, ```cpp      runs inside frames/frame.c or frame.cpp, which declare what it leaves out
    ```sh             runs in a copy of files/, but for the lines that commands.py only checks
    ```text           is a picture
    ```... from=PATH  is an excerpt of that file, which other tests build and run
    ```... check=NAME is passed to the function check_NAME below

Any other block fails, and so does one that is only indented.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import commands
import pytest
from blocks import BLOCKS, BUILD, ROOT, blocks_in

import kernelyard as ky
import torchscript

HERE = Path(__file__).parent
PREFIX = ky.install_prefix()
LINK = "-I$PREFIX/include -L$PREFIX/lib -Wl,-rpath,$PREFIX/lib -lkernelyard"
PLUGIN = "-O2 -shared -fPIC -I$PREFIX/include -L$PREFIX/lib -lkernelyard_plugin_sdk -lm"
COMPILERS = {"c": "cc -std=c99 -pedantic", "cpp": "c++ -std=c++20"}


def plain(*languages):
    return [block for block in BLOCKS if block.language in languages and not block.mark]


def marked(kind):
    return [block for block in BLOCKS if block.mark.startswith(f"{kind}=")]


def has_a_test(block):
    if block.mark:
        return block.mark.startswith(("from=", "check="))
    return block.language in ("python", "sh", "text", *COMPILERS)


def shell(folder, *lines):
    """Return what the lines print. Each must succeed."""
    environment = {
        "PREFIX": PREFIX,
        "PATH": f"{PREFIX}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "KERNELYARD_TUNE": "0",  # to be quick
        "KERNELYARD_NUM_THREADS": "1",  # `tune` fails if other work keeps its threads waiting
        "KERNELYARD_ISOLATE_SECONDS": "300",
    }
    done = subprocess.run(
        ["bash", "-xuo", "pipefail", "-c", "".join(f"{{ {line}\n}} || exit\n" for line in lines)],
        cwd=folder,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need(request, text):
    """Skip unless this machine has what the text uses."""
    if "vulkan" in text:
        request.getfixturevalue("vulkan")
    if "test-plugins/cuda" in text:
        request.getfixturevalue("cuda")
    if "solver" in text and "/" not in shell(HERE, "cc -print-file-name=libblas.so"):
        pytest.skip("there is no libblas.so to link; Debian's is in libblas-dev")


def test_no_block_is_left_out():
    assert [str(block) for block in BLOCKS if not has_a_test(block)] == []


@pytest.mark.parametrize(
    "markdown",
    [
        "```\nx\n```\n",
        "```rust\nx\n```\n",
        "```c skip\nx\n```\n",
        "A:\n\n    x\n",
        "- A\n  ~~~\n  x\n",
    ],
)
def test_a_block_of_another_kind_is_noticed(markdown):
    (block,) = blocks_in("page", markdown)
    assert (block.text.strip(), has_a_test(block)) == ("x", False)


@pytest.mark.parametrize("page", sorted({block.page for block in plain("python")}))
def test_python_runs(run_python, page):
    source = ""
    for block in plain("python"):
        if block.page == page:  # on its own line, so that a traceback points into the page
            source += "\n" * (block.line - 1 - source.count("\n")) + block.text
    if "torch_geometric" in source:
        torchscript.import_pyg()
    assert run_python(source + "print('done')").endswith("done")


@pytest.fixture(scope="module")
def framed(tmp_path_factory):
    """Build one program for each language. Its argument picks a block."""
    folder = tmp_path_factory.mktemp("frames")

    @functools.cache
    def build(language):
        cases = [
            f'case {number}: {{\n#line {block.line} "{block.page}"\n{block.text}}} break;\n'
            for number, block in enumerate(plain(language))
        ]
        (folder / "blocks.inc").write_text("".join(cases))
        frame = shutil.copy(HERE / f"frames/frame.{language}", folder)
        warnings = "-Wall -Wno-unused-variable -Werror"
        shell(folder, f"{COMPILERS[language]} {warnings} '{frame}' {LINK} -o {language}")
        return folder / language

    return build


@pytest.mark.parametrize("block", plain(*COMPILERS), ids=str)
def test_c_and_cpp_run(request, framed, tmp_path, block):
    need(request, block.text)
    program, number = framed(block.language), plain(block.language).index(block)
    shell(tmp_path, f"KERNELYARD_REPORT=report.json '{program}' {number}")
    assert '"choices":[{' in (tmp_path / "report.json").read_text().partition('"cache":{')[0]


def lines_to_run(block):
    return [line for line in commands.lines_of(block) if not commands.why_not_run(line)]


@pytest.mark.parametrize("block", list(filter(lines_to_run, plain("sh"))), ids=str)
def test_shell_lines_run(request, tmp_path, block):
    lines = lines_to_run(block)
    for line in lines:
        commands.check_variables(line)
        for words in commands.commands_of(line):
            assert re.match(commands.RUN, " ".join(words)), "commands.py has no rule for it"
    text = "\n".join(lines)
    need(request, text)
    shutil.copytree(HERE / "files", tmp_path, dirs_exist_ok=True)
    (tmp_path / "build").symlink_to(BUILD.parent)
    shutil.copy(ROOT / "docs/examples/linked_host.c", tmp_path / "app.c")
    shutil.copy(ROOT / "tests/blas/caller.c", tmp_path / "solver.c")
    built = {"./app": f"cc app.c {LINK} -o app", "./solver": "cc solver.c -lblas -o solver"}
    shell(tmp_path, *(line for program, line in built.items() if program in text), *lines)


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, id=f"{block} {line.partition('#')[0].strip()}")
        for block in plain("sh")
        for line in commands.lines_of(block)
        if commands.why_not_run(line)
    ],
)
def test_other_shell_lines_name_real_commands_and_flags(line):
    commands.check_variables(line)
    for words in commands.commands_of(line):
        commands.check_command(words)
    pytest.skip(f"checked but not run: {commands.why_not_run(line)}")


@pytest.mark.parametrize("block", marked("from"), ids=str)
def test_an_excerpt_is_in_its_file(block):
    assert block.is_found_in((ROOT / block.mark.removeprefix("from=")).read_text())


@pytest.mark.parametrize("block", marked("check"), ids=str)
def test_a_block_passes_its_own_check(tmp_path, block):
    globals()[block.mark.replace("=", "_")](block, tmp_path)


def check_microkernel(block, folder):
    (folder / "mine.c").write_text(block.text)
    shell(folder, f"cc -Wall -Werror mine.c {PLUGIN} -o mine.so")
    assert "PASSED" in shell(folder, "kernelyard check mine.so gemm 9x9x9")


def check_failure(block, folder):
    rogue = ROOT / "tests/plugins/rogue.c"
    shell(folder, f"cc -DEDGE -DNAME='\"edge\"' '{rogue}' {PLUGIN} -o edge.so")
    assert block.is_found_in(shell(folder, "! kernelyard check edge.so"))


def check_norm_in_c(block, folder):
    ending = "return !(y[0] == 1 && y[1] == 1 && y[2] == -1 && y[3] == 1);"
    source = f"#include <kernelyard/kernelyard.h>\nint main(void) {{\n{block.text}{ending} }}"
    (folder / "app.c").write_text(source)
    shell(
        folder,
        f"cc '{ROOT}/docs/examples/norm_plugin.c' {PLUGIN} -o norm.so",
        f"cc -Wall -Werror app.c {LINK} -o app",
        'KERNELYARD_PLUGIN_PATH="$PWD/norm.so" ./app',
    )


def check_call_path(block, _):
    files = re.findall(r"\w+/[\w/]+\.[ch]pp", block.text)
    assert files
    assert [file for file in files if not (ROOT / "core" / file).exists()] == []


def check_entry_point(block, folder):
    """The block joins a project, whose metadata a real build backend then writes."""
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "my-package"\nversion = "1"\n{block.text}'
    )
    (folder / "my_package").mkdir()
    backend = "from scikit_build_core.build import prepare_metadata_for_build_wheel as p; p('.')"
    user = "import kernelyard; print(kernelyard.report())"
    printed = shell(
        folder,
        f"cc '{ROOT}/tests/plugins/rogue.c' -DNAME='\"mine\"' {PLUGIN} -o my_package/mine.so",
        *(f"'{sys.executable}' -c \"{source}\"" for source in (backend, user)),
    )
    assert re.search(r"mine +loaded .*/my_package/mine\.so", printed)


def check_cmake_project(block, folder):
    examples = ROOT / "docs/examples"
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user C)\n"
        f'add_executable(app "{examples}/linked_host.c")\n'
        f'add_library(plugin MODULE "{examples}/bare_host.c")\n{block.text}'
    )
    build = "cmake -B build -DCMAKE_PREFIX_PATH=$PREFIX && cmake --build build"
    assert "product: 14 32 32 77" in shell(folder, build, "build/app")


def paths_in_tree(block):
    """Each line has paths, then three spaces or more, then words. Indenting nests a line."""
    parent = ""
    for line in block.text.splitlines():
        paths = re.match(r" *((?:\S+/\S* {0,2})+)", line)[1].split()
        is_nested = line.startswith(" ")
        yield from (parent * is_nested + path for path in paths)
        parent = parent if is_nested else paths[0]


def check_source_tree(block, _):
    assert [path for path in paths_in_tree(block) if not (ROOT / path).exists()] == []


def check_installed_tree(block, folder):
    commands.need_build()  # since a wheel has no versioned names
    shell(folder, f"cmake --install '{BUILD}' --prefix \"$PWD\"")
    assert [path for path in paths_in_tree(block) if not (folder / path).exists()] == []
    assert all(plugin.name in block.text for plugin in folder.glob("lib/kernelyard/*.so"))
