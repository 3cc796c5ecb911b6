"""What the advisor asks. Every command imports this, so it imports next to nothing."""

from dataclasses import dataclass
from enum import StrEnum

FEWEST_PEOPLE = 1000


class Task(StrEnum):
    STATISTICS = "statistics"
    JOINED_SQL = "joined-sql"
    TRAINING = "training"
    VERTICAL_TRAINING = "vertical-training"
    OVERLAP = "overlap"
    OVERLAP_SUM = "overlap-sum"
    PRODUCTS = "products"
    COMPARISON = "comparison"
    SCORING = "scoring"
    ROWS = "rows"


TASKS = {
    Task.STATISTICS: "Counts, sums, means or histograms",
    Task.JOINED_SQL: "Aggregate SQL over tables that are joined by person",
    Task.TRAINING: "A model, from rows with the same columns",
    Task.VERTICAL_TRAINING: "A model, from owners' different columns about the same people",
    Task.OVERLAP: "How many people two owners share",
    Task.OVERLAP_SUM: "A total over the people whom two owners share",
    Task.PRODUCTS: "A sum of products of different owners' columns",
    Task.COMPARISON: "Whose number is the largest",
    Task.SCORING: "How one owner's model scores another's people",
    Task.ROWS: "Exact results about individuals",
}

QUESTIONS = {
    "task": "What is computed?",
    "people": "About how many people are in the data?",
    "trusted_readers": "May everyone who gets the results see individuals' rows, names hidden?",
    "one_owner": "Does one organisation hold all the rows?",
    "may_leave": "May the rows leave their owners, for one place?",
    "trusted_hardware": "May plaintext enter trusted hardware?",
    "error_ok": "Is a small random error acceptable?",
}


@dataclass(frozen=True)
class Answers:
    """None is a question that has not been answered."""

    task: Task | None = None
    people: int | None = None
    trusted_readers: bool | None = None
    one_owner: bool | None = None
    may_leave: bool | None = None
    trusted_hardware: bool | None = None
    error_ok: bool | None = None


class Unanswered(Exception):
    """The advice turns on a question that has no answer yet."""

    def __init__(self, name: str) -> None:
        super().__init__(QUESTIONS[name])
        self.name = name


class Work(StrEnum):
    """Whose traffic can be estimated."""

    TRAINING = "training"
    SUM = "sum"
    PRODUCTS = "products"
    INTERSECTION = "intersection"
    OVERLAP = "overlap"
    OVERLAP_SUM = "overlap-sum"


# Of the attack. The budget pays for three of its queries.
USUAL_GAMES, USUAL_BUDGET = 1000, 0.3
