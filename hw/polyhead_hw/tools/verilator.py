"""Verilator: lint, and compiling a design with a C++ harness.

The compiler is driven directly, because Verilator's makefiles refuse a path with a space.
"""

import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from polyhead.parallel import usable_cores
from polyhead_hw.tools.process import cached_folder, content_key, run_tool
from polyhead_hw.tools.programs import VERILATOR, compiler, require

_RUNTIME = ("verilated", "verilated_threads", "verilated_vcd_c")
_CXX_FLAGS = ("-std=gnu++17", "-fPIC", "-w", "-pthread", "-DVL_TIME_CONTEXT")
_FAST = "-Os"  # a large model runs at the speed at which its code can be fetched
_UNIT_BYTES = 3 << 20  # of C++ in one compiler run: fewer header parses, yet modest memory
_FLAGS = (
    *("--cc", "--prefix", "Vtop", "--no-timing", "--assert", "-O3", "--timescale", "1ns/1ns"),
    *("--x-assign", "fast", "--x-initial", "fast", "--output-split-cfuncs", "600"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--no-decoration", "--quiet"),
)


@cache
def _include_folder() -> Path:
    program = require(VERILATOR).path
    beside = program.parent.parent / "share" / "verilator"
    if beside.is_dir():
        return beside / "include"
    root = subprocess.check_output([program, "--getenv", "VERILATOR_ROOT"], text=True)
    return Path(root.strip()) / "include"


def _compile(folder: Path, source: Path, flags: Sequence[str]) -> Path:
    include = _include_folder()
    target = folder / f"{source.stem}.o"
    search = [f"-I{path}" for path in (folder, include, include / "vltstd")]
    options = [*_CXX_FLAGS, *search, *flags]
    run_tool([compiler(), *options, "-c", source, "-o", target], folder, f"{source.stem}.log")
    return target


def _toolchain() -> list[object]:
    return [require(VERILATOR).version, str(compiler()), _CXX_FLAGS, _FAST, _FLAGS]


def _runtime() -> Path:
    """A folder with Verilator's library and its precompiled header, which all designs share."""

    def fill(folder: Path) -> None:
        source = folder / "runtime.cpp"
        source.write_text("".join(f'#include "{name}.cpp"\n' for name in _RUNTIME))
        _compile(folder, source, [_FAST])
        header = folder / "common.h"
        header.write_text('#include "verilated.h"\n')
        (folder / "common.h.gch").mkdir()
        for level in ("-O0", _FAST):
            built = _compile(folder, header, [level, "-x", "c++-header"])
            built.rename(folder / "common.h.gch" / level[1:])

    return cached_folder("verilator", "runtime-" + content_key(_toolchain()), fill)


def _units(folder: Path, files: Sequence[Path], name: str) -> list[Path]:
    """Join `files` into a few translation units of about equal size."""
    size = sum(file.stat().st_size for file in files)
    count = max(-(-size // _UNIT_BYTES), min(usable_cores(), size >> 19))
    largest_first = sorted(files, key=lambda file: -file.stat().st_size)
    units = [folder / f"{name}{index}.cpp" for index in range(count)]
    for index, unit in enumerate(units):
        unit.write_text("".join(f'#include "{f.name}"\n' for f in largest_first[index::count]))
    return units


def _copy_sources(folder: Path, sources: Sequence[Path]) -> list[str]:
    """Verilator splits paths at spaces and expands `$` in them, so it gets plain relative ones."""
    (folder / "rtl").mkdir()
    for source in sources:
        shutil.copyfile(source, folder / "rtl" / source.name)
    return list(dict.fromkeys(f"rtl/{source.name}" for source in sources))


def compile_model(
    top: str,
    sources: Sequence[Path],
    harness: str,
    *,
    flags: Sequence[str] = (),
    shared: bool = False,
    trace: bool = False,
    optimize: bool = True,
) -> Path:
    """A program (or `shared` library) made of the design and the C++ text `harness`. Cached.

    The model is the class `Vtop` in "Vtop.h". With `trace` it can write VCD, and VM_TRACE is 1.
    Sources of the same file name are taken to be the same. Without `optimize` the compiler takes
    a third of the time and the model runs several times slower.
    """
    product = "model.so" if shared else "model"

    def fill(folder: Path) -> None:
        work = folder / "work"
        work.mkdir()
        options = [*_FLAGS, *flags, *(["--trace-vcd"] if trace else []), "--Mdir", "."]
        command: list[str | Path] = [require(VERILATOR).path, *options, "--top-module", top]
        run_tool([*command, *_copy_sources(work, sources)], work, "verilator.log")
        generated = sorted(work.glob("Vtop*.cpp"))
        slow = [file for file in generated if "Slow" in file.name or not optimize]
        fast = [file for file in generated if file not in slow]
        (work / "harness.cpp").write_text(harness)
        jobs = [(unit, _FAST) for unit in _units(work, fast, "fast")]
        jobs += [(unit, "-O0") for unit in _units(work, slow, "slow")]
        jobs += [(work / "harness.cpp", _FAST if optimize else "-O0")]
        runtime = _runtime()
        common = [f"-DVM_TRACE={int(trace)}", f"-I{runtime}", "-include", "common.h"]
        with ThreadPoolExecutor(usable_cores()) as pool:
            objects = list(pool.map(lambda job: _compile(work, job[0], [job[1], *common]), jobs))
        link = ["-pthread", *["-shared"] * shared, "-o", str(folder / product)]
        run_tool([compiler(), *objects, runtime / "runtime.o", *link], work, "link.log")
        shutil.rmtree(work)

    key = content_key(
        [*_toolchain(), top, harness, tuple(flags), shared, trace, optimize, *sources]
    )
    return cached_folder("verilator", key, fill) / product


def lint(top: str, sources: Sequence[Path], flags: Sequence[str] = ()) -> None:
    """Raise PolyheadError on any warning of `verilator --lint-only -Wall`."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        options = ["--lint-only", "-Wall", "--no-timing", *flags, "--top-module", top]
        run_tool(
            [require(VERILATOR).path, *options, *_copy_sources(folder, sources)], folder, "log"
        )
