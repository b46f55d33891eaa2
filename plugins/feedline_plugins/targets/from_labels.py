"""The base of the targets that look at no pixel of the picture."""

from __future__ import annotations

from dataclasses import dataclass

import feedline


@dataclass(frozen=True)
class _FromLabels(feedline.Target):
    def unrendered(self) -> tuple[str, ...]:
        """Tracing a render that nothing reads would delay the first batch."""
        return ("image",)
