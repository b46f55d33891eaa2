#!/usr/bin/env python3
"""Run the examples of one docs page, in order, in a scratch folder.

Python blocks share a namespace, and bash blocks each get a shell. A block whose fence has `title="path"` is written to
that path instead. Other blocks are not run.
"""

import argparse
import gc
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import types
from pathlib import Path

FENCE = re.compile(r"^( *)```(?P<language>\w*)(?P<rest>[^\n]*)\n(?P<code>.*?)^\1```", re.MULTILINE | re.DOTALL)


def run(page: Path) -> None:
    text = page.read_text("utf-8")
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    for block in FENCE.finditer(text):
        code, line = textwrap.dedent(block["code"]), text.count("\n", 0, block.start("code"))
        if title := re.search('title="(.+?)"', block["rest"]):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(code, "utf-8")
        elif block["language"] == "python":
            exec(compile("\n" * line + code, page, "exec"), vars(script))  # so that a traceback shows the page
        elif block["language"] == "bash" and subprocess.run(["bash", "-euo", "pipefail", "-c", code]).returncode:
            sys.exit(f"{page}, line {line}: this block failed:\n{code}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    page = parser.parse_args().page.resolve()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    gc.set_threshold(100_000)  # importing TensorFlow and tracing make objects by the million
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.path[0], sys.argv[1:] = folder, []
        run(page)
    gc.freeze()  # so that the exit does not go through them all


if __name__ == "__main__":
    main()
