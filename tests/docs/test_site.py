import ast
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import feedline

ROOT = Path(__file__).parents[2]


def public_names():
    """From each `__all__` at the top of the package. It is read as text, since PyTorch may not be installed."""
    package = ROOT / "framework/feedline"
    for file in [*package.glob("*.py"), *package.glob("*/__init__.py")]:
        module = file.relative_to(package).parts[0].removesuffix(".py")
        if listed := re.search(r"^__all__ = (\[.*?\])", file.read_text(), re.MULTILINE | re.DOTALL):
            prefix = "feedline" if module == "api" else f"feedline.{module}"
            yield from (f"{prefix}.{name}" for name in ast.literal_eval(listed[1]))


def test_each_public_name_is_listed_in_the_api_reference():
    names = set(public_names())
    assert {"feedline.load", "feedline.keras.fit", "feedline.testing.cases", "feedline.torch.batches"} <= names
    pages = "".join(page.read_text() for page in (ROOT / "docs/api").glob("*.md"))
    assert names - set(re.findall(r"^::: (\S+)", pages, re.MULTILINE)) == set()


def test_each_public_method_has_a_docstring_or_overrides_one():
    modules = feedline, importlib.import_module("feedline.testing")
    classes = [each for module in modules for name in module.__all__ if inspect.isclass(each := getattr(module, name))]
    bare = [
        f"{cls.__name__}.{name}"
        for cls in classes
        for name, member in vars(cls).items()
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property))
        if not inspect.getdoc(getattr(cls, name))
    ]
    assert bare == []


@pytest.mark.slow
def test_the_site_explains_each_public_name_and_loads_nothing_from_other_hosts(tmp_path):
    pytest.importorskip("mkdocs")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], cwd=ROOT, check=True)
    html = "".join(page.read_text("utf-8") for page in tmp_path.rglob("*.html"))
    entries = {
        match[1]: match[2] for match in re.finditer(r'<h3 id="(feedline\.[\w.]+)"(.*?)(?=<h\d)', html, re.DOTALL)
    }
    assert [name for name in public_names() if "<p>" not in entries.get(name, "")] == []

    loaded = re.findall(r'<(?!a\b)\w+ [^>]*?\b(?:src|href)="([^"]+)"', html)
    loaded += re.findall(r"""url\(["']?([^)]+)""", "".join(file.read_text("utf-8") for file in tmp_path.rglob("*.css")))
    assert loaded and [address for address in loaded if re.match(r"(\w+:)?//", address)] == []
