"""Environments for other people's packages, which `tools/benchmark` and `tools/parity` share."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from pathlib import Path

_TOOLS = Path(__file__).resolve().parent
PACKAGES = {
    "model_garden": ["tf-models-official==2.20.0"],
    "dali": ["nvidia-dali-cuda120==2.4.0", "numpy"],
    "albumentations": ["albumentations==2.0.8"],
    "librosa": ["librosa==0.11.0"],
    "pillow": ["pillow==13.0.0", "numpy"],
    "py_spy": ["py-spy"],
    "torch": ["torch==2.14.1", "torchvision==0.29.1", "timm==1.0.32", "ultralytics==8.4.190"],
}
VARIABLES = {  # for a process that runs in one of them
    "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(_TOOLS)])),  # for `recipes`
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


def default_folder() -> Path:
    """In the main checkout, so that all its worktrees share these gigabytes."""
    found = subprocess.run("git rev-parse --git-common-dir", shell=True, cwd=_TOOLS, capture_output=True, text=True)
    return (_TOOLS / found.stdout.strip()).resolve().parent / ".venv-peers"


@functools.cache
def programs(name: str, environments: Path) -> Path:
    """The program folder of an environment that holds only these packages."""
    home = environments / name
    if not home.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, home], check=True)
    # PyTorch is large, and only pip takes it from the local folders that pip's configuration names.
    pip = [sys.executable, "-m", "pip", "--python", home, "install", "--no-compile"]
    install = pip if name == "torch" else ["uv", "pip", "install", "--python", home]
    subprocess.run([*install, "--quiet", *PACKAGES[name]], check=True)
    return home / "bin"
