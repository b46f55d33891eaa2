"""Which of a dataset's files get a local copy, and what happens where there is no room for one."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from feedline.base.terminal import Bar
from feedline.config.settings import Settings
from feedline.data.finding.files import File, blocks_of, inflated, is_local
from feedline.data.source import Source, has_ops
from feedline.data.storage.copies import Copies, NoRoom, packed
from feedline.data.storage.index import IndexedFile
from feedline.errors import ConfigError, DataError

log = logging.getLogger("feedline")


class Copier:
    def __init__(self, settings: Settings, streams: bool, bar: Bar) -> None:
        self._settings, self._streams, self._bar = settings, streams, bar
        self._copies = Copies(settings.data.local_copy_gb * 2**30)
        self._fetches, self._packs = False, not streams

    def plan_fetches(self, source: Source, files: Sequence[File]) -> None:
        """Remote files are fetched all or none. The workers of the data service could not see the copies."""
        remote, settings = [file for file in files if not is_local(file.path)], self._settings
        if not remote or (source.reads_remote and (settings.data.read == "stream" or settings.service.address)):
            return
        for file in remote:
            if self._copies.has(file.identity):
                self._copies.path(file.identity, blocks_of(file.path))  # so that making room spares it
        self._fetches = self._copies.fits(sum(file.size for file in remote if not self._copies.has(file.identity)))
        if not (self._fetches or source.reads_remote):
            raise self._no_room(remote[0].path, f"The source {source.name!r} reads only local files.")
        if not (self._fetches or self._streams):
            self._warn(remote[0].path, "each record is fetched by itself")

    def local(self, source: Source, file: File) -> Source:
        """The source, set to read a local or decompressed copy if it needs one."""
        try:
            if source.compression and not (self._streams and has_ops(source)):
                if self._settings.service.address:
                    raise ConfigError(
                        f"cannot read {file.path}, which is compressed. Decompress it.", "service.address"
                    )
                contents = inflated(file.path, self._blocks(file.path))
                return replace(source, path=self._copies.path((file.identity, "inflated"), contents), compression="")
            if self._fetches and not is_local(file.path):
                return replace(source, path=self._copies.path(file.identity, self._blocks(file.path)))
        except NoRoom:
            remedy = "Or set `data.read=stream`." if has_ops(source) else "Or decompress it."
            raise self._no_room(file.path, remedy) from None
        return source

    def with_packed_scan(self, file: IndexedFile) -> IndexedFile:
        if file.source.seeks or not self._packs:
            return file
        try:
            return replace(
                file, packed=self._copies.path(file.identity, packed(file.scan(self._settings.limits.record_bytes)))
            )
        except NoRoom:
            self._packs = False
            self._warn(file.name, "finding each record takes a long read")
            return file

    def _blocks(self, path: str) -> Iterator[bytes]:
        for block in blocks_of(path):
            self._bar.advance(len(block))
            yield block

    def _lack(self, path: str) -> str:
        budget = self._settings.data.local_copy_gb
        return f"local copies of {path} and the other files do not fit `data.local_copy_gb` ({budget:g}) or the disk"

    def _no_room(self, path: str, remedy: str) -> DataError:
        return DataError(f"{self._lack(path)}. Raise it, or set FEEDLINE_CACHE to a folder with room. {remedy}")

    def _warn(self, path: str, cost: str) -> None:
        log.warning(f"The {self._lack(path)}, so {cost}, which is slow. `data.read=stream` reads files front to back.")
