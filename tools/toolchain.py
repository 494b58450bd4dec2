"""Installs compilers and libraries into a folder of the checkout, without root.

usage: toolchain.py conda PACKAGE_LIST PREFIX
       toolchain.py chromium PREFIX
       toolchain.py pmdk PREFIX
       toolchain.py promtool PREFIX
       toolchain.py rocksdb PREFIX
"""

from __future__ import annotations

import asyncio
import importlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CONDA_CLIENTS = ("micromamba", "mamba", "conda")
RATTLER = "py-rattler==0.30.*"
SYSTEM_LIBRARY_FOLDERS = ("usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu", "usr/lib64", "usr/lib")
PMDK_ADVICE = (
    "install it with your package manager (libpmem-dev on Debian and Ubuntu, "
    "libpmem-devel on Fedora and RHEL), then run make again"
)
CHROMIUM_ADVICE = "install Chromium, or name it in KAISO_CHROMIUM"
PROMTOOL_ADVICE = "put promtool, which comes with Prometheus, on the PATH, then run make again"
ROCKSDB_ADVICE = "this part needs Debian or Ubuntu, with apt-get"


class SetupError(Exception):
    """Something is missing; the message says what, and how to get it."""


def run(command: list[str], failure: str) -> None:
    done = subprocess.run(command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise SetupError(f"{failure}\n\n{command[0]} said:\n{done.stdout[-4000:]}")


def install_with_rattler(specs: list[str], prefix: Path) -> None:
    """Installs without a conda client, through the conda project's library from PyPI."""
    with tempfile.TemporaryDirectory() as library:
        run(
            [sys.executable, "-m", "pip", "install", "--quiet", "--target", library, RATTLER],
            "found no conda client and could not get py-rattler from PyPI: "
            "install pip or micromamba, and check the network",
        )
        sys.path.insert(0, library)
        rattler = importlib.import_module("rattler")

        async def install() -> None:
            machine = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
            await rattler.install(records, target_prefix=prefix, show_progress=False)

        try:
            asyncio.run(install())
        except Exception as error:
            raise SetupError(f"could not install from conda-forge; check the network: {error}") from error


def install_conda_packages(package_list: Path, prefix: Path) -> None:
    lines = (line.strip() for line in package_list.read_text().splitlines())
    specs = [line for line in lines if line and not line.startswith("#")]
    print(f"Fetching from conda-forge: {' '.join(specs)}", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    client = next(filter(shutil.which, CONDA_CLIENTS), None)
    if client is None:
        install_with_rattler(specs, prefix)
        return
    run(
        [client, "create", "--yes", "--quiet", "--prefix", str(prefix)]
        + ["--override-channels", "--channel", "conda-forge", *specs],
        "could not install from conda-forge; check the network",
    )


def unpack_debian(root: Path, packages: list[str], name: str, advice: str) -> None:
    """Unpacks packages, and what they need that this machine lacks, under root."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise SetupError(f"{name} is missing: {advice}")
    print(f"Fetching {name} from the distribution", flush=True)
    os.chmod(root, 0o755)  # apt downloads as its own user when root runs it.
    # Private lists and archives let apt work without root and leave the system as it is.
    lists, cache = root / "apt-lists", root / "apt-cache"
    (lists / "partial").mkdir(parents=True)
    (cache / "archives/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={cache}"]
    apt += ["-o", "Debug::NoLocking=1"]
    failure = f"could not download {name}: {advice}"
    run([*apt, "update"], failure)
    wanted = ["--download-only", "--reinstall", "--no-install-recommends", *packages]
    run([*apt, "install", "--yes", *wanted], failure)
    for package in (cache / "archives").glob("*.deb"):
        run(["dpkg-deb", "--extract", str(package), str(root)], failure)


def copy_pmdk(root: Path, libraries: str, prefix: Path) -> None:
    """Copies libpmem alone, since the system's other headers clash with the conda compiler's."""
    shutil.rmtree(prefix, ignore_errors=True)
    (prefix / "include").mkdir(parents=True)
    (prefix / "lib").mkdir()
    shutil.copy(root / "usr/include/libpmem.h", prefix / "include")
    for folder in SYSTEM_LIBRARY_FOLDERS:
        for library in (root / folder).glob(libraries):
            shutil.copy(library, prefix / "lib")
    if not (prefix / "lib/libpmem.so").exists():
        raise SetupError(f"found libpmem.h but no libpmem.so: {PMDK_ADVICE}")


def install_pmdk(prefix: Path) -> None:
    if Path("/usr/include/libpmem.h").exists():
        copy_pmdk(Path("/"), "libpmem.so*", prefix)
        return
    with tempfile.TemporaryDirectory() as root:
        unpack_debian(Path(root), ["libpmem-dev", "libpmem1"], "PMDK's libpmem", PMDK_ADVICE)
        copy_pmdk(Path(root), "lib*.so*", prefix)


def install_promtool(prefix: Path) -> None:
    """conda-forge's Prometheus lacks it, and installing the distribution's would start a server."""
    prefix.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as root:
        found = shutil.which("promtool")
        if found is None:
            unpack_debian(Path(root), ["prometheus"], "promtool", PROMTOOL_ADVICE)
        shutil.copy(found or Path(root, "usr/bin/promtool"), prefix)


def install_rocksdb(prefix: Path) -> None:
    """The distribution's headers, library and unmodified tools, for the plug-in."""
    shutil.rmtree(prefix, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        unpack_debian(root, ["librocksdb-dev", "^librocksdb[0-9.]+$", "rocksdb-tools"], "RocksDB", ROCKSDB_ADVICE)
        shutil.copytree(root / "usr/include/rocksdb", prefix / "include/rocksdb")
        for target, patterns in {"bin": ["db_bench", "ldb"], "lib": ["**/lib*.so*"]}.items():
            (prefix / target).mkdir()
            for pattern in patterns:
                for file in filter(Path.exists, (root / "usr" / target).glob(pattern)):
                    shutil.copy(file, prefix / target, follow_symlinks=False)


def install_chromium(prefix: Path) -> None:
    """The distribution's browser, with the libraries and a font that this machine lacks, behind bin/chromium."""
    shutil.rmtree(prefix, ignore_errors=True)
    (prefix / "bin").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as root:
        unpack_debian(Path(root), ["chromium", "chromium-common", "fonts-dejavu-core"], "Chromium", CHROMIUM_ADVICE)
        for folder in filter(Path.exists, [Path(root, "lib"), Path(root, "usr")]):
            shutil.copytree(folder, prefix / folder.name, symlinks=True)
    if not (prefix / "usr/lib/chromium/chromium").exists():
        raise SetupError(f"the distribution's package holds no browser: {CHROMIUM_ADVICE}")
    (prefix / "fonts.conf").write_text('<fontconfig><dir prefix="relative">usr/share/fonts</dir></fontconfig>\n')
    folders = [*SYSTEM_LIBRARY_FOLDERS, "usr/lib/chromium", "usr/lib/x86_64-linux-gnu/pulseaudio"]
    libraries = ":".join(f"$root/{name}" for name in folders)
    launcher = prefix / "bin/chromium"
    launcher.write_text(
        '#!/bin/sh\nroot=$(dirname "$0")/..\n'
        f'export FONTCONFIG_FILE="$root/fonts.conf" LD_LIBRARY_PATH="{libraries}"\n'
        'exec "$root/usr/lib/chromium/chromium" "$@"\n'
    )
    launcher.chmod(0o755)


def main(arguments: list[str]) -> None:
    machine = f"{platform.system()} {platform.machine()}"
    if machine != "Linux x86_64":
        raise SetupError(f"Kaiso builds on Linux x86_64, and this is {machine}")
    if len(arguments) == 3 and arguments[0] == "conda":
        install_conda_packages(Path(arguments[1]), Path(arguments[2]).absolute())
    elif len(arguments) == 2 and arguments[0] == "pmdk":
        install_pmdk(Path(arguments[1]).absolute())
    elif len(arguments) == 2 and arguments[0] == "promtool":
        install_promtool(Path(arguments[1]).absolute())
    elif len(arguments) == 2 and arguments[0] == "rocksdb":
        install_rocksdb(Path(arguments[1]).absolute())
    elif len(arguments) == 2 and arguments[0] == "chromium":
        install_chromium(Path(arguments[1]).absolute())
    else:
        raise SetupError(str(__doc__))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except SetupError as problem:
        sys.exit(f"Set-up stopped: {problem}")
