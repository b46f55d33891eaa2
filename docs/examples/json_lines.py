import json
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import feedline


@dataclass(frozen=True)
class JsonLines(feedline.Source):
    """One JSON object on each line. Its `image` names a file beside it."""

    suffixes = (".jsonl",)

    def build_index(self):
        with open(self.path, "rb") as file:
            lines = [(len(line), line.isspace()) for line in file]
        starts = accumulate((size for size, _ in lines), initial=0)
        return {"starts": [start for start, (_, blank) in zip(starts, lines, strict=False) if not blank]}

    def __len__(self):
        return len(self.index["starts"])

    def read(self, number):
        with open(self.path, "rb") as file:
            file.seek(self.index["starts"][number])
            row = json.loads(file.readline())
        return row | {"image": Path(self.path).parent / row["image"]}

    def write_samples(self, folder, rows):
        for number, row in enumerate(rows):
            (folder / f"{number}.png").write_bytes(row["image"])
        lines = [json.dumps({"image": f"{number}.png", "label": row["label"]}) for number, row in enumerate(rows)]
        (folder / "samples.jsonl").write_text("\n".join(lines))
        return folder / "samples.jsonl"
