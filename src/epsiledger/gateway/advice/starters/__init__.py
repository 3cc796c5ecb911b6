"""Files to start from. Most are links to examples, which a wheel holds as files."""

import re
from dataclasses import dataclass
from importlib.resources import files

from epsiledger.errors import NotFound

QUERY = "SELECT region, COUNT(*), AVG(cost) FROM visits GROUP BY region"

_EXACT = "-exact"
_JOBS = {  # each with the files that it needs beside it
    "sum": (),
    "train": (),
    "logistic": (),
    "intersection-size": (),
    "intersection-sum": (),
    "inner-product": (),
    "larger": (),
    "scores": ("models/risk.json",),
    "enclave": (),
    "train-alone": (),
}
_ONLY_WITH_NOISE = ("enclave", "train-alone")
NAMES = [*_JOBS, *(name + _EXACT for name in _JOBS if name not in _ONLY_WITH_NOISE)]


@dataclass(frozen=True)
class Starter:
    files: dict[str, str]  # the spec or the policy comes first
    commands: list[str]


def _text(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def job_starter(name: str, exact: bool = False) -> Starter:
    name += _EXACT * exact
    if name not in NAMES:
        raise NotFound("There is no such starter.", f"There are: {', '.join(sorted(NAMES))}.")
    private, file = name.removesuffix(_EXACT), f"{name}.yaml"
    if files(__name__).joinpath(file).is_file():
        spec = _text(file)
    else:
        spec = re.sub(r"(?m)^epsilon:.*", "exact: true", _text(f"{private}.yaml"))
    return Starter(
        {file: spec} | {each: _text(each) for each in _JOBS[private]},
        [f"epsiledger advise starter {name}", f"epsiledger job try {file}"],
    )


def query_starter() -> Starter:
    return Starter(
        {"policy.yaml": _text("policy.yaml")},
        [
            "epsiledger sample clinic && cd clinic",
            "epsiledger serve policy.yaml  # and then, in another terminal in that folder:",
            "export EPSILEDGER_TOKEN=$(epsiledger token ana)",
            f'epsiledger query "{QUERY}"',
        ],
    )
