"""Copies programs, with every library that they need but glibc's, into a tree that runs wherever it is put.

usage: stage.py TOOLS TREE PROGRAM...

TOOLS is a conda prefix with patchelf and ca-certificates.
"""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from pathlib import Path

GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|m|dl|rt|pthread|resolv))\.so\.\d+")
LIBRARIES = "lib/kaiso"


def libraries_of(program: Path) -> dict[str, Path]:
    listing = subprocess.run(["ldd", str(program)], check=True, stdout=subprocess.PIPE, text=True).stdout
    missing = re.findall(r"(\S+) => not found", listing)
    if missing:
        sys.exit(f"{program} needs {', '.join(missing)}, which this machine lacks: run make build")
    found = re.findall(r"(\S+) => (.+) \(0x", listing)
    return {name: Path(path) for name, path in found if not GLIBC.fullmatch(Path(name).name)}


def copy(tools: Path, source: Path, target: Path, search_path: str = "") -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    if search_path:
        subprocess.run([tools / "bin/patchelf", "--force-rpath", "--set-rpath", search_path, target], check=True)


def open_to_all(tree: Path) -> None:
    """Whatever the umask, since the user who runs the programs owns none of it."""
    for path in [tree, *tree.rglob("*")]:
        path.chmod(0o755 if path.is_dir() or path.parent.name == "bin" else 0o644)


def stage(tools: Path, tree: Path, files: list[Path]) -> None:
    """Takes programs, and libraries by the names that programs know them by."""
    libraries: dict[str, Path] = {}
    for file in files:
        needed = libraries_of(file)
        libraries = needed | libraries
        if ".so" in file.suffixes:
            libraries[file.name] = file
        else:
            copy(tools, file, tree / "bin" / file.name, f"$ORIGIN/../{LIBRARIES}" if needed else "")
    for name, library in libraries.items():
        copy(tools, library, tree / LIBRARIES / name, "$ORIGIN")
    copy(tools, tools / "ssl/cacert.pem", tree / "share/kaiso/ca-certificates.crt")
    copy(tools, Path(__file__).parent.parent / "LICENSE", tree / "share/kaiso/LICENSE")
    open_to_all(tree)


def main(arguments: list[str]) -> None:
    if len(arguments) < 3:
        sys.exit(__doc__)
    tools, tree, *programs = map(Path, arguments)
    fresh = tree.with_name(tree.name + ".new")
    shutil.rmtree(fresh, ignore_errors=True)
    stage(tools, fresh, programs)
    shutil.rmtree(tree, ignore_errors=True)
    fresh.rename(tree)


if __name__ == "__main__":
    main(sys.argv[1:])
