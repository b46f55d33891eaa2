"""`feedline inspect`."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import yaml

from feedline.app.diagnostics.class_counts import class_counts
from feedline.base.terminal import print_table, printable, quietly, text_override
from feedline.config.settings import Data, Settings
from feedline.data.finding.recognition import named_reader
from feedline.data.opening import Splits, find_splits, named_splits, open_index
from feedline.data.schema.schema import Schema
from feedline.data.schema.stored_keys import StoredKey, summarize
from feedline.data.storage.index import Index
from feedline.engine.run.layouts import Match, experiments_of, matches
from feedline.errors import ConfigError, DataError, Error, RecordError
from feedline.plugin.kinds import Format
from feedline.plugin.registry import registry

_FORMAT_ALONE = ("augment=null", "target=null", "padding=fit")  # the default experiment's steps need images
_CHOSEN_BY_USERS = ("experiment=", "augment.", "target.", "padding.")
_ALL = Settings(Data(split="all"), on_bad_record="skip")
_CLASSES = 100  # that are listed
_TRIED = 4  # records on which the formats are tried
_FIRST_OF_COMPRESSED = 32  # records; in a compressed file, reaching one means reading all before it


def main(arguments: list[str]) -> None:
    given = _parser().parse_args(arguments)
    if given.records < 1:
        raise ConfigError("must be 1 or more.", "--records")
    splits = find_splits(given.files, named_reader(given.source), Format())  # a bare Format reads no masks
    index = open_index(splits, _ALL)
    print(printable(_summary(index, named_splits(splits))))
    for record, problem in index.faults.items():
        print(printable(index.fault(record, problem)))
    first: list[bytes] = []
    read = 0

    def sample() -> Iterator[bytes]:
        nonlocal read
        for record in _sample(index, given.records):
            read += 1
            first.extend([record] if len(first) < _TRIED else [])
            yield record

    keys, others = summarize(sample())
    if not keys:
        raise DataError(
            f"{index.files[0].name} holds no readable tf.train.Example or SequenceExample, so it has no keys."
        )
    print(f"Read {read} of them" + (f"; {others} are no Example or SequenceExample.\n" if others else ".\n"))
    print_table(["key", "type", "records", "length", "values"], map(_describe, keys))
    _print_schema(schema := index.schema)
    _print_classes(index, named_splits(splits))
    names, source = {key.name for key in keys}, [text_override("data.source", given.source)] if given.source else []
    data = [_files_override(given.files), *source]
    if not given.draft:
        if index.suggested:  # the data's other overrides are applied automatically, so the command leaves them out
            return _print_command([each for each in index.overrides if each.startswith(_CHOSEN_BY_USERS)], data)
        if not (schema.stated and schema.experiment) and (found := matches(first, names)):
            return _print_match(found, names, data)
        if schema.experiment:
            return _print_command([f"experiment={schema.experiment}"], data)
    print("" if given.draft else "\nNo installed format fits these keys.")
    declared = {str(field.get("key")): field for field in schema.fields.values()}
    _print_draft([replace(key, declared=declared.get(key.name, {})) for key in keys], read - others, given.files)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("feedline inspect", description="Show what records hold, and how to read them.")
    parser.add_argument("files", nargs="+", metavar="FILES", help="paths, folders, globs or name@N shard specs")
    parser.add_argument("--records", type=int, default=200, help="how many records to read (default: 200)")
    parser.add_argument("--draft", action="store_true", help="draft a config of fields even if a format fits")
    parser.add_argument("--source", help="the source or importer to read them with (default: told by their contents)")
    return parser


def _summary(index: Index, splits: Splits) -> str:
    text = f"{len(index)} records in {len(index.files)} file(s)"
    if sizes := [int(own.sum()) for file in index.files if (own := file.source.sizes()) is not None]:
        text += f", {sum(sizes) / 1e6:.1f} MB"
    stated = f" Splits: {', '.join(splits)}." if "" not in splits else ""
    return f"{text}, read as {index.source.name}.{stated}"


def _sample(index: Index, count: int) -> Iterator[bytes]:
    """Records spread evenly over the data, without those that cannot be read."""
    limits = [_FIRST_OF_COMPRESSED if file.source.compression else len(index) for file in index.files]
    sizes = np.minimum(np.diff(index.starts), limits)
    ends = np.cumsum(sizes)
    for place in np.linspace(0, ends[-1] - 1, min(count, ends[-1])).round().astype(int):
        file = np.searchsorted(ends, place, "right")
        with suppress(RecordError):
            yield index.read(int(index.starts[file] + place - (ends[file] - sizes[file])))


def _describe(key: StoredKey) -> list[object]:
    length = _span(min(key.lengths), max(key.lengths))
    if key.sequence:
        length += f" steps of {_span(min(key.step_lengths, default=0), max(key.step_lengths, default=0))}"
    values = [repr(key.text[:40]) if kind == "text" else kind for kind in sorted(key.contents)]
    if key.low <= key.high:
        values.append(_span(key.low, key.high))
    return [key.name, " or ".join(sorted(key.types)), len(key.lengths), length, ", ".join(values)]


def _span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(f"{end:.0f}" if float(end).is_integer() else f"{end:.4g}" for end in (low, high)))


def _print_schema(schema: Schema) -> None:
    rows = []
    for name, (candidates, doubt) in schema.choices.items():
        for field in candidates:
            stated = any(each.get("key") == field.get("key") for each in schema.stated.values())
            facts = [f"{len(field['names'])} names"] if "names" in field else []
            facts += [f"{option}: {field[option]}" for option in ("axis", "order", "units") if option in field]
            origin = "stated" if stated else "in doubt" if doubt or candidates[1:] else "inferred"
            rows.append([name, ", ".join(np.ravel(field.get("key", []))), ", ".join(facts), origin])
    if rows:
        print()
        print_table(["field", "key", "facts", "origin"], rows)


def _print_classes(index: Index, splits: Splits) -> None:
    schema = index.schema
    keys = [each.get("key") for each in (schema.fields.get("label"), schema.fields.get("classes")) if each]
    if not (keys and isinstance(key := keys[0], str)):
        return
    columns = {}
    for name, sources in splits.items():
        with quietly(), suppress(Error):  # what is wrong with a split has been told, or is told when it is read
            own = open_index({"": sources}, _ALL) if len(splits) > 1 else index
            counts, read = class_counts(own, key)
            columns[f"{name or 'count'}{f' (of {read} records)' * (read < len(own))}"] = counts
    ids, names = sorted({id for counts in columns.values() for id in counts}), schema.class_names(key)
    if ids:
        print()
        shown = ([id, names.get(id, ""), *(counts[id] for counts in columns.values())] for id in ids[:_CLASSES])
        print_table(["class", "name", *columns], shown)
    if ids[_CLASSES:]:
        print(f"There are {len(ids) - _CLASSES} more classes. `feedline check` counts all of them.")


def _print_match(found: list[Match], names: set[str], data: list[str]) -> None:
    best = found[0]
    print(printable(f"\nThe format {best.name!r} reads {len(best.keys)} of the {len(names)} keys."))
    if unread := sorted(names - best.keys):
        print(printable(f"By default it leaves out: {', '.join(unread)}."))
    if best.fault:
        print(printable(f"But first, {best.fault.field or 'a record'}: {best.fault.problem}"))
    if others := [match.name for match in found if match is not best]:
        print(printable(f"Also possible: {', '.join(others)}."))
    experiments = experiments_of(best.name)
    choice = [f"experiment={experiments[0]}"] if experiments else [f"format={best.name}", *_FORMAT_ALONE]
    _print_command(choice, data)
    if experiments[1:]:
        print(printable(f"Other experiments with this format: {', '.join(experiments[1:])}."))


def _print_command(choice: list[str], data: list[str]) -> None:
    print("\nStart with:")
    print(printable(f"  {shlex.join(['feedline', 'check', *choice, *data])}"))


def _print_draft(keys: list[StoredKey], records: int, files: list[str]) -> None:
    formats = reversed(registry().plugins["format"].values())  # so that other packages' formats come first
    drafts = (format.draft(keys, records) for format in formats if issubclass(format, Format))
    if draft := next(filter(None, drafts), None):
        config = draft | {"data": {"files": [file.replace("${", "\\${") for file in files]}}
        text = yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200)
        print("Save this as conf/experiment/mine.yaml, and run `feedline check --config-dir conf experiment=mine`:\n")
        print(printable(f"# @package _global_\n{text}"), end="")


def _files_override(files: list[str]) -> str:
    if len(files) == 1:
        return text_override("data.files", files[0])
    return f"data.files=[{','.join(text_override('', file)[1:] for file in files)}]"
