"""Terminal output. Text from users is never read as markup or as control codes."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from hydra.core.override_parser.types import Quote, QuotedString
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN = re.compile(r"(\.*/|[a-z])[\w./@*-]*", re.ASCII | re.IGNORECASE)
_QUIET_SECONDS = 0.5


def printable(text: object) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def _as_text(notice: logging.LogRecord) -> bool:
    notice.msg, notice.args = printable(notice.getMessage()), None
    return True


logging.getLogger("feedline").addFilter(_as_text)


def text_override(key: str, text: str) -> str:
    """A Hydra override that sets the key to this very text, whatever characters it has."""
    plain = _PLAIN.fullmatch(text) and text.lower() not in ("null", "true", "false", "inf", "nan")
    escaped = text.replace("${", "\\${")
    return f"{key}={text if plain else QuotedString(escaped, Quote.double).with_quotes()}"


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(printable(column), overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    _console().print(table)


@contextmanager
def quietly() -> Iterator[None]:
    """Without the notices that each trial build would log."""
    log = logging.getLogger("feedline")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


class Bar:
    """A progress bar that shows only on a terminal, and once the work has taken a while."""

    def __init__(self, title: str, total: float | None) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        console = _console(stderr=True)
        self.display = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self.display.add_task(printable(title), total=total)
        self._completed, self._shows_at = 0.0, time.monotonic() + _QUIET_SECONDS

    def advance(self, amount: float = 1) -> None:
        self.update(self._completed + amount)

    def update(self, completed: float) -> None:
        self._completed = completed
        if (now := time.monotonic()) > self._shows_at:
            self._shows_at = now + 0.05  # an update costs as much as a small record
            self.display.update(self._task, completed=completed)
            self.display.start()


@contextmanager
def waiting(title: str) -> Iterator[None]:
    """A bar without an end, for work that cannot tell how far it is."""
    with progress(title, None) as bar:
        (timer := threading.Timer(_QUIET_SECONDS, bar.display.start)).start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


@contextmanager
def progress(title: str, total: float | None) -> Iterator[Bar]:
    bar = Bar(title, total)
    try:
        yield bar
    finally:
        if bar.display.live.is_started:
            bar.display.stop()
