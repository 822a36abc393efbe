"""Plugins from memory and from other packages, built with the SDK that the wheel carries."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

import kernelyard as ky

MULTIPLY = """
    with ky.options(plugins="packaged"):
        print(ky.matmul(np.ones((9, 70), "f4"), np.ones((70, 20), "f4")).min())
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    for command in (
        [sys.executable, "-m", "kernelyard", "new-plugin", "packaged", "--tile", "4x8"],
        ["cmake", "-S", "packaged", "-B", "build"],
        ["cmake", "--build", "build"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return folder / "build/packaged.so"


@pytest.fixture
def site(tmp_path, built):
    """A folder with an installed distribution whose entry points are good, broken and absent."""
    package, info = tmp_path / "site/shipper", tmp_path / "site/shipper-1.0.dist-info"
    package.mkdir(parents=True)
    info.mkdir()
    (package / "__init__.py").write_text("import kernelyard\n")
    shutil.copy(built, package)
    (package / "broken.so").write_text("not a library")
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: shipper\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[kernelyard.plugins]\nabsent = no.such.package\nbroken = shipper\npackaged = shipper\n"
    )
    return str(package.parent)


def test_a_package_ships_a_plugin_and_bad_entries_do_no_harm(run_python, site):
    source = """
    import warnings
    with warnings.catch_warnings(record=True) as caught:
        import shipper, kernelyard as ky, numpy as np
    print(*[warning.message for warning in caught])
    print({plugin["name"]: plugin["status"] for plugin in ky.report().to_dict()["plugins"]})
    """
    warning, statuses, product = run_python(source + MULTIPLY, PYTHONPATH=site).splitlines()
    assert "entry absent is ignored" in warning
    assert "'broken': 'rejected', 'packaged': 'loaded'" in statuses
    assert product == "70.0"


def test_a_frozen_program_has_our_plugins_and_those_of_other_packages(site, tmp_path):
    (tmp_path / "app.py").write_text(
        "import numpy as np, kernelyard as ky\n"
        "print(ky.matmul([2.0], [3.0]))\n" + textwrap.dedent(MULTIPLY)
    )
    unused = [f"--exclude-module={name}" for name in ("torch", "jax", "scipy", "setuptools")]
    command = [sys.executable, "-m", "PyInstaller", "--log-level=ERROR", *unused, "app.py"]
    path = os.pathsep.join([site, os.environ.get("PYTHONPATH", "")])
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": path}, check=True)
    shutil.rmtree(site)
    done = subprocess.run([tmp_path / "dist/app/app"], capture_output=True, text=True)
    assert done.stdout.split() == ["6.0", "70.0"], done.stderr


def test_the_command_finds_packaged_plugins(site):
    command = [sys.executable, "-m", "kernelyard", "check", "packaged", "gemm", "9x9x9", "--json"]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": site}, capture_output=True)
    assert json.loads(done.stdout)["passed"]


def test_a_plugin_is_registered_by_its_address(run_python, built):
    source = """
    import ctypes, sys, kernelyard as ky, numpy as np
    entry = ctypes.CDLL(sys.argv[1]).ky_plugin_entry
    entry.restype = ctypes.c_void_p
    ky.register_plugin(entry())
    """
    assert run_python(source + MULTIPLY, built) == "70.0"


def test_a_bad_address_is_refused():
    with pytest.raises(ValueError, match="address is 0"):
        ky.register_plugin(0)
    with pytest.raises(TypeError):
        ky.register_plugin("mine.so")
