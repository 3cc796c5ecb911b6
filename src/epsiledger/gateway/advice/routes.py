"""Which route fits: FL or MPC, then an enclave, then differential privacy alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from epsiledger.gateway.advice.questions import FEWEST_PEOPLE, Answers, Task, Unanswered
from epsiledger.gateway.advice.starters import Starter, job_starter, query_starter


@dataclass(frozen=True)
class Route:
    family: str  # fl, mpc, tee or dp
    name: str
    trust: str
    cost: str
    pitfall: str
    docs: str
    starter: Starter


@dataclass(frozen=True)
class Advice:
    route: Route | None
    reason: str
    alternatives: list[Route] = field(default_factory=list)


_HONEST = "Every party follows the protocol, though it may study what it sees."
_DEALER = "A third party deals random numbers, sees no data, and must collude with no owner."
_BY_IDS = "Traffic and time grow with the number of ids."
_SAME_IDS = (
    "Ids must be spelled alike at both owners. Whoever is spelled differently is left out, and "
    "no one can see that."
)
_EXACT = (
    "An exact result is a disclosure, outside the guarantee: two results that differ by one "
    "person give that person away. The policy must allow it, and every owner must approve."
)


def _protocols(exact: bool) -> dict[Task, Route]:
    overlap = Route(
        "mpc",
        "Multi-party computation: a private set intersection",
        f"{_HONEST} A dealer makes it quicker, and must collude with neither owner.",
        f"{_BY_IDS} See `epsiledger advise traffic overlap --ids 100000`.",
        _SAME_IDS,
        "set-intersection",
        job_starter("intersection-size", exact),
    )
    return {
        Task.STATISTICS: Route(
            "mpc",
            "Multi-party computation: a secret-shared sum",
            f"{_HONEST} Parties do not tell each other their inputs or their noise.",
            "Each owner runs the query once, and little is sent. "
            "See `epsiledger advise traffic sum --values 1000`.",
            "Secret sharing hides the inputs, and not what the answer implies: of two parties, "
            "each can take its own part away and have the other's.",
            "mpc",
            job_starter("sum", exact),
        ),
        Task.TRAINING: Route(
            "fl",
            "Federated learning, with secure aggregation",
            f"{_HONEST} The aggregator sees only sums, unless it colludes with the other clients.",
            "The model goes to each client and back in every round. It needs the `learn` extra. "
            "See `epsiledger advise traffic --model-mb 1 --rounds 100 --clients 3`.",
            "Keeping rows at home does not make a model private: updates and weights can give "
            "rows away. The noise that stops this costs accuracy, most for large models and few "
            "people.",
            "federated-learning",
            job_starter("train", exact),
        ),
        Task.VERTICAL_TRAINING: Route(
            "fl",
            "Vertical federated learning",
            f"{_HONEST} The noise holds against any one party, but not two who collude.",
            "A set intersection, and then encrypted sums that grow with people and columns.",
            "The owners learn exactly whom they share. That is a disclosure, which the policy "
            "must allow even when the model has noise.",
            "vertical-learning",
            job_starter("logistic", exact),
        ),
        Task.OVERLAP: overlap,
        Task.OVERLAP_SUM: replace(
            overlap,
            cost=f"{_BY_IDS} See `epsiledger advise traffic overlap-sum --ids 100000`.",
            starter=job_starter("intersection-sum", exact),
        ),
        Task.PRODUCTS: Route(
            "mpc",
            "Multi-party computation: products of secret shares",
            f"{_HONEST} {_DEALER}",
            "Traffic grows with the range of ids, whoever has rows. "
            "See `epsiledger advise traffic products --ids 100000`.",
            "The owners must number people alike, with integers in one public range.",
            "mpc",
            job_starter("inner-product", exact),
        ),
        Task.COMPARISON: Route(
            "mpc",
            "Multi-party computation: a secret comparison",
            f"{_HONEST} {_DEALER}",
            "Each owner runs one query, and a few small messages follow.",
            "Noise can turn a close lead round, and each repeat is charged.",
            "mpc",
            job_starter("larger", exact),
        ),
        Task.SCORING: Route(
            "mpc",
            "Two-party computation under homomorphic encryption",
            f"{_HONEST} The owner of the rows alone holds the key.",
            "Each feature of each person is encrypted and sent, at many times its plain size.",
            "It takes only linear and logistic models, and enough exact scores give their "
            "weights away.",
            "homomorphic-encryption",
            job_starter("scores", exact),
        ),
    }


def _enclave() -> Route:
    return Route(
        "tee",
        "Trusted execution: SQL inside an attested enclave",
        "Each owner trusts the chip's vendor, and the code whose measurement it has pinned. Rows "
        "leave their owners sealed to that code, and are in plaintext inside it.",
        "An AWS Nitro or AMD SEV-SNP machine. The rows that a query reads are sent for each job.",
        "Attestation shows which code runs, and not that the hardware has no side channel. The "
        "starter only simulates an enclave, which protects nothing.",
        "trusted-execution",
        job_starter("enclave"),
    )


def _gateway() -> Route:
    return Route(
        "dp",
        "Differential privacy: a gateway in front of the database",
        "Whoever runs the gateway and the database sees the rows. Analysts need not be trusted, "
        "even all together.",
        "Noise on every answer, and a budget that runs out. "
        "See `epsiledger advise budget --epsilon 3`.",
        "Noise is as large for a small group as for a large one, so fine breakdowns drown. Any "
        "way to the rows around the gateway voids the guarantee.",
        "getting-started",
        query_starter(),
    )


def _private_training() -> Route:
    return Route(
        "dp",
        "Differential privacy: DP-SGD, as a `train` job with one party",
        "The owner sees the rows. Whoever gets the model need not be trusted.",
        "Some accuracy, and a part of the budget. It needs the `learn` extra.",
        "Every run is charged, so tune on public or synthetic data.",
        "federated-learning",
        job_starter("train-alone"),
    )


def recommend(answers: Answers) -> Advice:
    """Raises `Unanswered` for the first question that the advice turns on, and has no answer."""
    if answers.task is None:
        raise Unanswered("task")
    if reason := _why_none_is_needed(answers):
        return Advice(None, reason)
    fitting = list(_fitting(answers, answers.task))
    if not fitting:
        return Advice(None, _why_none_is_left(answers))
    (route, reason), *others = fitting
    return Advice(route, reason, [each for each, _ in others])


def _says(answers: Answers, name: str) -> bool:
    if (answer := getattr(answers, name)) is None:
        raise Unanswered(name)
    return bool(answer)


def _why_none_is_needed(answers: Answers) -> str | None:
    if answers.task is Task.ROWS:
        return (
            "An exact result about an individual is what all these routes exist to withhold. Use "
            "access control, consent and an audit log. Between owners, the jobs `intersection` "
            "and `encrypted-scores` can show just the shared ids or each score, as disclosures."
        )
    if answers.people is None:
        raise Unanswered("people")
    if answers.people < FEWEST_PEOPLE:
        return (
            f"With under about {FEWEST_PEOPLE:,} people, noise that hides one of them drowns most "
            "answers, and exact answers give them away. Gather more people, or limit who sees the "
            "data, by contract and access control."
        )
    if _says(answers, "trusted_readers") and _is_poolable(answers):
        return (
            "Masking and access control would do, since the readers may see the rows. They cost "
            "less and add no error. Masked rows can often be identified, so keep the results "
            "among those readers."
        )
    return None


def _is_poolable(answers: Answers) -> bool:
    return _says(answers, "one_owner") or _says(answers, "may_leave")


def _fitting(answers: Answers, task: Task) -> Iterator[tuple[Route, str]]:
    """The best first, each with the reason that it would be."""
    is_joint, is_poolable = not _says(answers, "one_owner"), _is_poolable(answers)
    exact = not _says(answers, "error_ok")
    is_model = task in (Task.TRAINING, Task.VERTICAL_TRAINING)
    protocol = _protocols(exact).get(task) if is_joint else None
    if protocol and exact:
        protocol = replace(protocol, pitfall=f"{_EXACT} {protocol.pitfall}" if is_model else _EXACT)
    is_sql = not is_model and task is not Task.SCORING

    if protocol and not is_poolable:
        yield protocol, "The rows may not leave their owners, and a protocol computes this there."
        if answers.trusted_hardware is None:  # it could only add an alternative
            return
    if is_joint and is_sql and not exact and _says(answers, "trusted_hardware"):
        why = "The rows may leave" if is_poolable else "No protocol here runs any SQL on joins"
        yield _enclave(), f"{why}, and trusted hardware keeps them from whoever runs the machine."
    if is_poolable and not exact and not (is_model and is_joint):
        route = _private_training() if is_model else _gateway()
        yield route, "The rows can be in one place, so only the results need protecting."
    if protocol and is_poolable:
        yield protocol, "The rows could be pooled, but with a protocol no one has to hold them all."


def _why_none_is_left(answers: Answers) -> str:
    if not answers.error_ok:
        return (
            "An exact answer can give a person away, and both the gateway and the enclave add "
            "noise. See how little with `epsiledger advise budget --epsilon 3`, or else use access "
            "control."
        )
    return (
        "Any SQL over joined rows needs them in one place, if only inside trusted hardware. "
        "See whether the question can be put as a sum, an overlap or a sum of products."
    )
