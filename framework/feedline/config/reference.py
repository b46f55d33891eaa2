"""What the code says about its options."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import itertools
import textwrap
from contextlib import suppress


def option_docs(cls: type) -> dict[str, str]:
    """The docstring under each field of a dataclass and of its bases."""
    docs = {}
    for base in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        with suppress(OSError, TypeError):  # a class typed into a notebook has no source
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for field, doc in itertools.pairwise(getattr(definition, "body", [])):
                match field, doc:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        docs[name] = " ".join(text.split())
    return docs


def summary(cls: type) -> str:
    """The first paragraph of a class's docstring."""
    return " ".join((inspect.getdoc(cls) or "").partition("\n\n")[0].split())
