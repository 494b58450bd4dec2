"""Puts together, from what make has built, a tree that runs wherever it is put.

usage: package.py install TREE    the programs, the library, shell completion and the systemd units
       package.py dist TREE       also the plug-in, the SDKs and the chart
"""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from pathlib import Path

from stage import copy, libraries_of, open_to_all, stage

TOOLS = Path(".toolchain/stage")
PROGRAMS = ["kaiso", *(f"kaiso-{name}" for name in ["agent", "controller", "operator", "etcd", "loadgen", "rocksdb"])]
COMPLETIONS = {
    "bash": "bash-completion/completions/kaiso",
    "zsh": "zsh/site-functions/_kaiso",
    "fish": "fish/vendor_completions.d/kaiso.fish",
}


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def copy_folder(source: str, target: Path) -> None:
    shutil.copytree(source, target, dirs_exist_ok=True)


def add_basics(tree: Path) -> None:
    copy_folder("packaging/tree", tree)
    copy_folder("docs", tree / "share/doc/kaiso")
    copy_folder("library/include", tree / "include")
    copy_folder(".toolchain/build/include/rocksdb", tree / "include/kaiso/engines/rocksdb")
    copy_folder(".toolchain/library/include/leveldb", tree / "include/kaiso/engines/leveldb")
    shutil.copy("build/library/KaisoTiersConfigVersion.cmake", tree / "lib/cmake/KaisoTiers")
    for shell, name in COMPLETIONS.items():
        path = tree / "share" / name
        path.parent.mkdir(parents=True)
        path.write_text(output_of("bin/kaiso", "completion", shell))


def add_plug_in(tree: Path) -> None:
    """In a folder of its own, without RocksDB and what that loads: those are the program's."""
    plug_in = Path("build/plugin/libkaiso_tiers.so")
    needed = libraries_of(plug_in)
    rocksdb = next(name for name in needed if name.startswith("librocksdb.so."))
    folder = tree / "lib" / rocksdb.replace("librocksdb.so.", "kaiso-rocksdb-")
    theirs = {rocksdb, *re.findall(r"(\S+) => ", output_of("ldd", str(needed[rocksdb])))}
    for name, library in (needed | {plug_in.name: plug_in}).items():
        if name not in theirs:
            copy(TOOLS, library, folder / name, "$ORIGIN")


def add_sdks(tree: Path) -> None:
    copy_folder("client-libs/cpp/include", tree / "include")
    for file in [Path("packaging/KaisoConfig.cmake"), Path("build/cpp/KaisoConfigVersion.cmake")]:
        copy(TOOLS, file, tree / "lib/cmake/Kaiso" / file.name)
    sdks = tree / "share/kaiso/sdk"
    for file in [Path("client-libs/java/pom.xml"), *Path("build/java/client").glob("*.jar")]:
        copy(TOOLS, file, sdks / "java" / file.name)
    own_sources = "{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}"
    sources = output_of("go", "list", "-deps", "-f", own_sources, "./client-libs/go/...").split()
    for name in ["go.mod", "go.sum", "LICENSE", *(source.removeprefix("kaiso.dev/kaiso/") for source in sources)]:
        copy(TOOLS, Path(name), sdks / "go" / name)


def main(arguments: list[str]) -> None:
    if len(arguments) != 2 or arguments[0] not in ("install", "dist"):
        sys.exit(__doc__)
    whole, tree = arguments[0] == "dist", Path(arguments[1])
    libraries = ["build/lib/libkaiso_leveldb.so.0.1", *(["build/cpp/libkaiso.so.0.1"] if whole else [])]
    shutil.rmtree(tree, ignore_errors=True)
    stage(TOOLS, tree, [*(Path("bin", name) for name in PROGRAMS), *map(Path, libraries)])
    add_basics(tree)
    if whole:
        add_plug_in(tree)
        add_sdks(tree)
        shutil.make_archive(str(tree / "share/kaiso/kaiso-chart"), "gztar", "charts", "kaiso")
    open_to_all(tree)


if __name__ == "__main__":
    main(sys.argv[1:])
