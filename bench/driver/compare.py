"""What a row compares, and what its measurements come to."""

from dataclasses import dataclass, field
from statistics import median

from measure import Figures, Side

# For the other figures, less is better.
MORE_IS_BETTER = {"alive", "per_cpu_second", "per_second"}


@dataclass(frozen=True)
class Ratio:
    """A goal: to be at least this many times as good as the peer."""

    least: float


@dataclass(frozen=True)
class Limit:
    """A goal: for our own figure to be this or better."""

    value: float


@dataclass(frozen=True)
class Peer:
    name: str
    side: Side
    prefix: str = ""  # of its figures' names


@dataclass(frozen=True)
class Row:
    """`figure` names the line of each side's output that is compared."""

    name: str
    figure: str
    ours: Side
    peer: Peer | None = None
    goal: Ratio | Limit | None = None

    def sides(self) -> list[tuple[Side, str]]:
        """Each with the name of its figure."""
        peers = [(self.peer.side, self.peer.prefix + self.figure)] if self.peer else []
        return [(self.ours, self.figure), *peers]


Table = dict[str, list[Row]]


def advantage(row: Row, ours: float, theirs: float) -> float:
    """Above 1 when we are ahead."""
    return ours / theirs if row.figure in MORE_IS_BETTER else theirs / ours


@dataclass
class Results:
    samples: dict[Side, list[Figures]] = field(default_factory=dict)
    failures: dict[Side, str] = field(default_factory=dict)

    def median(self, side: Side, figure: str) -> float | None:
        """None if any run of the side failed."""
        if side in self.failures:
            return None
        middle = median(sample[figure] for sample in self.samples[side])
        # A fraction of a byte is only the process's fixed costs, shared out.
        return round(middle) if figure == "bytes" else middle

    def failed(self, row: Row) -> bool:
        return any(side in self.failures for side, _ in row.sides())

    def spread(self, row: Row) -> tuple[float, float]:
        """The lowest and highest ratio of any one run."""
        ours, theirs = ([run[figure] for run in self.samples[side]] for side, figure in row.sides())
        ratios = [advantage(row, *pair) for pair in zip(ours, theirs)]
        return min(ratios), max(ratios)

    def ratio(self, row: Row) -> float | None:
        ours = self.median(row.ours, row.figure)
        theirs = self.median(*row.sides()[1]) if row.peer else None
        if ours is None or theirs is None or min(ours, theirs) <= 0:
            return None
        return advantage(row, ours, theirs)

    def verdict(self, row: Row) -> str:
        ours = self.median(row.ours, row.figure)
        if ours is None or self.failed(row):
            return "failed"
        if row.goal is None:
            return ""
        if isinstance(row.goal, Ratio):
            met = (self.ratio(row) or 0) >= row.goal.least
        elif row.figure in MORE_IS_BETTER:
            met = ours >= row.goal.value
        else:
            met = ours <= row.goal.value
        return "met" if met else "missed"
