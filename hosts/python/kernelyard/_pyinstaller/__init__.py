"""Tells PyInstaller, through an entry point, where kernelyard's hook is."""

from pathlib import Path


def hook_folders() -> list[str]:
    """Return the folders to search."""
    return [str(Path(__file__).parent)]
