"""The files that Hydra could take for a config's name."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from feedline.errors import ConfigError


def config_paths(name: str, sources: Sequence[Any]) -> list[tuple[str, Any]]:
    """Each with the schema of its source, `file` or `pkg`. Hydra takes the first."""
    found = []
    for source in (each for each in sources if each.schema in ("file", "pkg")):
        try:
            folder = Path(source.path) if source.schema == "file" else resources.files(source.path.replace("/", "."))
        except ImportError:  # Hydra passes over these too
            continue
        if (file := folder / f"{name.removesuffix('.yaml')}.yaml").is_file():
            found.append((source.schema, file))
    return found


def refuse_hidden_files(hydra: Any) -> None:
    """Hydra would silently take an installed file in place of the user's. `hydra` is that node of a composed config."""
    for group, choice in hydra.runtime.choices.items():
        found = config_paths(f"{group.partition('@')[0]}/{choice}", hydra.runtime.config_sources)
        for schema, file in found[1:]:
            if (found[0][0], schema) == ("pkg", "file") and file.read_bytes() != found[0][1].read_bytes():
                raise ConfigError(f"{file} is not used, since an installed config has that name. Rename it.", group)
