"""Option types for the ranges that steps draw from."""

from __future__ import annotations

from typing import Annotated

from pydantic import AfterValidator, Field, FiniteFloat

import feedline


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the lower end comes first")
    return pair


def _positive(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] <= 0:
        raise ValueError("both ends must be above 0")
    return pair


NonNegative = Annotated[FiniteFloat, Field(ge=0)]
Range = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_ordered)]
PositiveRange = Annotated[Range, AfterValidator(_positive)]
NonNegativeRange = Annotated[tuple[NonNegative, NonNegative], AfterValidator(_ordered)]
FractionRange = Annotated[tuple[feedline.Fraction, feedline.Fraction], AfterValidator(_ordered)]
Spread = NonNegative | Range
"""The largest amount in either direction, or a range."""


def whole_numbers(low: int, high: int) -> AfterValidator:
    """Makes `Annotated[tuple[int, int], ...]` a range within limits."""

    def check(pair: tuple[float, float]) -> tuple[float, float]:
        if min(pair) < low or max(pair) > high:
            raise ValueError(f"both ends must lie between {low} and {high}")
        return _ordered(pair)

    return AfterValidator(check)


def ends(spread: float | tuple[float, float]) -> tuple[float, float]:
    return spread if isinstance(spread, tuple) else (-spread, spread)
