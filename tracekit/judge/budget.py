"""The spending cap. A call is charged its worst case before it is sent, and corrected afterwards."""

from __future__ import annotations

import time
from dataclasses import dataclass

from tracekit.core.config import Price
from tracekit.core.errors import TracekitError
from tracekit.derive.cost import cost_of
from tracekit.spans.usage import Usage

DEFAULT_MAX_COST = 1.0


class CapReached(Exception):
    """The next call could cost more than is left."""


@dataclass(frozen=True)
class Charge:
    input: int
    output: int
    is_reported: bool = False


class Budget:
    def __init__(
        self, model: str, prices: dict[str, Price], max_cost: float | None, max_tokens: int | None
    ) -> None:
        self._model, self._prices = model, prices
        self._charges: list[Charge] = []
        is_priced = self.price(Charge(1, 1)) is not None
        if not is_priced and (max_tokens is None or max_cost is not None):
            raise TracekitError(
                f"no price is known for {model!r}, so its cost cannot be capped.",
                "give --price IN,OUT in dollars per million tokens (0,0 for a model of your own),"
                " or --max-tokens without --max-cost.",
            )
        self.max_cost = DEFAULT_MAX_COST if is_priced and max_cost is None else max_cost
        self.max_tokens = max_tokens
        self.cost: float | None = 0.0 if is_priced else None
        self.tokens = 0
        self.was_exceeded = False

    def price(self, charge: Charge) -> float | None:
        usage = Usage(input=charge.input, output=charge.output)
        return cost_of(usage, self._model, None, time.time_ns(), None, self._prices)

    @property
    def assumed_calls(self) -> int:
        """The number of calls charged at their maximum because the server reported no usage."""
        return sum(not charge.is_reported for charge in self._charges)

    @property
    def calls(self) -> int:
        return len(self._charges)

    def reserve(self, worst: Charge) -> None:
        if self.max_tokens is not None and self.tokens + worst.input + worst.output > self.max_tokens:
            raise CapReached
        if self.max_cost is not None and (self.cost or 0) + (self.price(worst) or 0) > self.max_cost:
            raise CapReached
        self._charges.append(worst)
        self._add(worst, 1)

    def settle(self, input: int, output: int) -> None:
        """Replace the last reservation with what the call used."""
        worst, self._charges[-1] = self._charges[-1], Charge(input, output, is_reported=True)
        self._add(worst, -1)
        self._add(self._charges[-1], 1)
        self.was_exceeded |= input > worst.input or output > worst.output

    def _add(self, charge: Charge, sign: int) -> None:
        self.tokens += sign * (charge.input + charge.output)
        if self.cost is not None:
            self.cost = max(self.cost + sign * (self.price(charge) or 0), 0.0)
