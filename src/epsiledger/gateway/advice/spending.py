"""What a budget buys: how many counts of people, at what error. The ledger's own filters decide."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from epsiledger.gateway.promises import chance_of_guessing
from epsiledger.mechanisms.composition import Budget, Mode
from epsiledger.mechanisms.costs import Cost, Price
from epsiledger.mechanisms.guessing import gain_at_limit
from epsiledger.mechanisms.noise import Mechanism
from epsiledger.mechanisms.pricing import choose_price
from epsiledger.mechanisms.sums import with_rounding_slack
from epsiledger.policy.defaults import USUAL_DELTA

_USUAL_COUNTS = (1, 10, 100, 1000, 10_000)
_CHEAPEST = 1e-16
_FOUR_DIGITS = Context(prec=4, rounding=ROUND_FLOOR)

_Epsilon = Annotated[float, Field(ge=1e-6, le=1e6)]


class Wish(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    epsilon: _Epsilon
    delta: Annotated[float, Field(ge=0, lt=1)] = USUAL_DELTA
    composition: Mode = Mode.GDP
    mechanism: Literal["auto", "laplace", "gaussian"] = "auto"
    queries: Annotated[int, Field(ge=1, le=10**9)] | None = None
    price: _Epsilon | None = None
    error: Annotated[float, Field(ge=1e-3, le=1e9)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.queries, self.price, self.error].count(None) < 2:
            raise ValueError("give at most one of `queries`, `price` and `error`")
        if 0 < self.delta < 1e-100:
            raise ValueError("`delta` must be 0, or at least 1e-100")
        _ = self.budget
        return self

    @property
    def budget(self) -> Budget:
        return Budget(self.epsilon, self.delta, self.composition)

    def priced(self, epsilon: float) -> Price:
        mechanism = None if self.mechanism == "auto" else Mechanism(self.mechanism)
        return choose_price(self.budget, epsilon, None, mechanism)


@dataclass(frozen=True)
class Purchase:
    queries: int
    epsilon: float  # of each
    mechanism: str
    error: float  # half the width of a 95% interval, in people


@dataclass(frozen=True)
class Spending:
    purchases: list[Purchase]
    notes: list[str]


def what_it_buys(wish: Wish) -> Spending:
    if wish.price:
        prices = [wish.price]
    elif wish.error:
        prices = [_least_for_error(wish, wish.error)]
    else:
        counts = [wish.queries] if wish.queries else _USUAL_COUNTS
        prices = [_most_for_count(wish, count) for count in counts]
    purchases = [_purchase(wish, epsilon) for epsilon in dict.fromkeys(prices)]
    notes = [
        "The error is half the width of the 95% interval of one count, in a table with "
        "`max_rows: 1`. For a sum, multiply it by the most that one person adds. Several "
        "aggregates in a query share its price, and so does choosing a bound or keys.",
        "Repeats of a query are free. Once all is spent, someone who knows everyone else's rows "
        "guesses whether a person is in the data at most "
        f"{chance_of_guessing(gain_at_limit(wish.budget))} of the time, from even odds.",
    ]
    if any(each.queries and each.epsilon > wish.epsilon for each in purchases):
        notes.append("A query's epsilon can be above the budget's, since its delta is far below.")
    if purchases[0].queries < (wish.queries or 1):
        notes.insert(0, "The budget does not buy that.")
    return Spending(purchases, notes)


def _purchase(wish: Wish, epsilon: float) -> Purchase:
    price = wish.priced(epsilon)
    error = with_rounding_slack(price.noise, 1).margin
    return Purchase(wish.budget.room_for(price.cost, Cost()), epsilon, price.mechanism.value, error)


def _most_for_count(wish: Wish, count: int) -> float:
    """If no price buys so many, as when their deltas run out, the dearest that buys the most."""
    count = min(count, _purchase(wish, _CHEAPEST).queries)
    return _edge(lambda epsilon: _purchase(wish, epsilon).queries >= count)[0]


def _least_for_error(wish: Wish, error: float) -> float:
    return _edge(lambda epsilon: _purchase(wish, epsilon).error > error)[1]


def _edge(holds: Callable[[float], bool]) -> tuple[float, float]:
    """The last price of four digits at which this holds, and the next."""
    low, high = _FOUR_DIGITS.create_decimal(repr(_CHEAPEST)), Decimal(10**9)
    while (above := _FOUR_DIGITS.next_plus(low)) < high:
        middle = max(_FOUR_DIGITS.plus((low * high).sqrt()), above)
        low, high = (middle, high) if holds(float(middle)) else (low, middle)
    return float(low), float(high)
