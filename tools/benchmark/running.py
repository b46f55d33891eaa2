"""A contender in a process of its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from environments import VARIABLES, programs
from workloads import Contender

_SCRIPTS = Path(__file__).resolve().parent / "contenders"
_COMMON = {
    **VARIABLES,
    "PYTHONDONTWRITEBYTECODE": "",  # an installed package has its bytecode
    # Page faults are costly, so everyone pools host memory. This is what importing Feedline sets.
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(2**24),
}
_POOLED_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000:glibc.malloc.arena_max=1"
}


@dataclass(frozen=True)
class Running:
    process: subprocess.Popen[str]
    log: IO[str]

    def ask(self, seconds: float) -> None:
        print(seconds, file=self.process.stdin, flush=True)

    def answer(self) -> dict[str, float]:
        """The measurement that was asked for. The first answer only says that the process is ready."""
        for line in self.process.stdout:
            if line.startswith("result "):
                return json.loads(line.removeprefix("result "))
        self.log.seek(0)
        raise ChildProcessError(f"{' '.join(map(str, self.process.args))} failed:\n{self.log.read()[-3000:]}")


@contextmanager
def started(contender: Contender, data: Path, environments: Path) -> Iterator[Running]:
    python = programs(contender.peer, environments) / "python" if contender.peer else sys.executable
    command = [python, _SCRIPTS / contender.script, data, *contender.arguments]
    if contender.one_core:
        command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *command]
    environment = os.environ | _COMMON | ({} if contender.tensorflow else _POOLED_MALLOC)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryFile("a+") as log,
        subprocess.Popen(command, env=environment, text=True, stderr=log, **pipes) as process,
    ):
        yield Running(process, log)
