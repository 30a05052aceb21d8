import asyncio
import json

import pytest

from polyhead.cli import main
from polyhead.errors import PolyheadError
from polyhead_hw.tools import programs
from polyhead_hw.tools.programs import VERILATOR, present


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with an empty PATH and cache. Returns a function that puts a Verilator there."""
    monkeypatch.setenv("POLYHEAD_CACHE", str(tmp_path / "my cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("XILINX_VIVADO", raising=False)

    def stand_in(version, path=tmp_path / "verilator"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\necho Verilator {version} 2026-01-01\n")
        path.chmod(0o755)
        return path

    return stand_in


require = programs.require.__wrapped__  # without the process's memory of earlier answers


def test_a_recent_tool_on_path_is_used(bare):
    path = bare("5.100")
    assert require(VERILATOR) == programs.Program(path, "5.100")


def test_an_old_tool_is_passed_over_and_a_new_one_installed_once(bare, monkeypatch):
    bare("5.006")
    installs = []

    def install(needed, prefix):
        installs.append(bare("5.052", prefix / "bin" / needed.binary))

    monkeypatch.setattr(programs, "_install", install)
    assert present(VERILATOR) is None
    assert [require(VERILATOR).path, require(VERILATOR).path] == installs * 2


def test_a_failed_install_says_what_to_do_and_is_tried_again(bare, monkeypatch):
    import rattler

    async def offline(*_, **__):
        raise OSError("no route")

    async def in_a_notebook():
        require(VERILATOR)

    monkeypatch.setattr(rattler, "solve", offline)
    for attempt in (lambda: require(VERILATOR), lambda: asyncio.run(in_a_notebook())):
        with pytest.raises(PolyheadError, match=r"no route.*verilator 5\.052 or newer on PATH"):
            attempt()


def test_doctor_says_what_is_present_and_installs_nothing(bare, tmp_path, capsys):
    path = bare("5.052")
    assert main(["doctor", "--json"]) == 0
    checks = json.loads(capsys.readouterr().out)["checks"]
    assert checks["verilator"]["found"] == f"5.052 ({path})" and checks["finn-plus"]["found"]
    assert checks["yosys"]["found"] is checks["vivado"]["found"] is None
    assert main(["doctor"]) == 0
    assert "missing: source Vivado's settings64.sh" in capsys.readouterr().out
    assert not (tmp_path / "my cache").exists()
