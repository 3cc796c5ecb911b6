"""Flower's own strategies, round loop and ClientApp, with nodes in this process."""

import runpy
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from epsiledger_flower import Budgeted, LedgerError
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.serverapp.exception import PrivacyBudgetExhausted
from flwr.serverapp.strategy import FedAdam, FedAvg, FedAvgM, FedProx
from flwr.supercore.task_identity import TaskIdentity

TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1

NEARLY_EXACT = {"epsilon": 1e9, "nodes": 4, "rate": 1, "clip": 1, "rounds": 1}


class Fleet:
    """A grid. `reply(message)` gives a node's replies."""

    def __init__(self, nodes, reply):
        self.nodes, self.reply, self.rounds = list(range(2, nodes + 2)), reply, []

    def get_node_ids(self):
        return self.nodes

    def send_and_receive(self, messages, timeout):
        messages = list(messages)
        self.rounds += [messages] * bool(messages)
        return [reply for message in messages for reply in self.reply(message)]


def answer(message, *arrays, rows=1):
    metrics = MetricRecord({"num-examples": rows, "loss": 0.123})
    content = RecordDict({"arrays": ArrayRecord(list(arrays)), "metrics": metrics})
    return Message(content, reply_to=message)


def moving_by(step):
    def reply(message):
        return [answer(message, *(w + step for w in message.content["arrays"].to_numpy_ndarrays()))]

    return reply


def zeros(size=2):
    return ArrayRecord([np.zeros(size)])


def weights(result):
    return result.arrays.to_numpy_ndarrays()[0]


@pytest.fixture
def budgeted(gateway):
    def make(job, strategy=None, user="ana"):
        return Budgeted(strategy or FedAvg(), job, gateway.url, gateway.tokens[user])

    return make


def test_it_installs_without_the_gateway():
    assert not any(map(find_spec, ["opendp", "duckdb", "sqlglot", "scipy", "torch"]))


def test_the_example_learns_on_a_thousand_nodes_and_is_charged_first(gateway, budgeted, example):
    job, app = gateway.submit(), runpy.run_path(str(example / "phones.py"))
    charges = []

    def reply(message):
        charges.extend([] if charges else gateway.job(job)["charges"] or [None])
        return [app["train"](message, SimpleNamespace(node_id=message.metadata.dst_node_id))]

    fleet = Fleet(1000, reply)
    result = budgeted(job).start(fleet, zeros(3))
    assert np.allclose(weights(result), app["TRUE_WEIGHTS"], atol=0.1)
    assert [each["epsilon"] for each in charges] == [2]
    sizes = [len(each) for each in fleet.rounds]
    assert len(sizes) == 20
    assert len(set(sizes)) > 5
    assert 1750 < sum(sizes) < 2250
    done = gateway.job(job)
    assert (done["state"], done["report"]["result"]) == ("done", {"rounds": 20})
    assert done["report"]["disclosures"]


@pytest.mark.parametrize("replying", [0, 4])
def test_the_noise_is_what_was_charged_whoever_replies(gateway, budgeted, replying):
    job = gateway.submit(nodes=4, rate=1, rounds=1, epsilon=1, delta=1e-5, clip=2)
    fleet = Fleet(4, lambda m: moving_by(0)(m) * (m.metadata.dst_node_id - 2 < replying))
    np.random.seed(0)
    noise = weights(budgeted(job).start(fleet, zeros(200_000)))
    assert np.random.rand() == np.random.RandomState(0).rand()  # NumPy's generator drew nothing
    # The exact Gaussian mechanism at (1, 1e-5) needs 3.7306 times the sensitivity.
    assert noise.std() == pytest.approx(3.7306 * 2 / 4, rel=0.01)
    assert not np.any(noise * 4 * 256 % 1)


def test_updates_are_clipped_and_count_alike(gateway, budgeted):
    updates = {2: [0.3, 0], 3: [0, -0.5], 4: [3e8, 4e8], 5: [0, 0]}

    def reply(message):
        node = message.metadata.dst_node_id
        return [answer(message, np.array(updates[node], float), rows=10**node)] * 2

    result = budgeted(gateway.submit(**NEARLY_EXACT)).start(Fleet(4, reply), zeros())
    assert np.allclose(weights(result), np.array([0.9, 0.3]) / 4, atol=1e-4)
    assert not result.train_metrics_clientapp
    assert not result.evaluate_metrics_clientapp


def test_a_bad_reply_counts_as_none(gateway, budgeted):
    bad = [
        [np.array([np.nan, 0])],
        [np.array([1e308, np.inf])],
        [np.ones(3)],
        [],
        [np.ones(2, complex)],
    ]

    def reply(message):
        place = message.metadata.dst_node_id - 2
        if place < len(bad):
            return [answer(message, *bad[place])]
        return moving_by(0.4)(message) if place == 5 else [Message(Error(1), reply_to=message)]

    result = budgeted(gateway.submit(**NEARLY_EXACT)).start(Fleet(7, reply), zeros())
    assert np.allclose(weights(result), 0.1, atol=1e-4)


@pytest.mark.parametrize(
    "make", [FedAvg, lambda: FedAvgM(server_momentum=0.9), FedAdam, lambda: FedProx(proximal_mu=1)]
)
def test_with_little_noise_it_is_the_strategy_inside(gateway, budgeted, make):
    inner = make()
    inner.fraction_evaluate = 0
    plain = inner.start(Fleet(4, moving_by(0.2)), zeros(), 3)
    job = gateway.submit(**NEARLY_EXACT | {"rounds": 3})
    wrapped = budgeted(job, make()).start(Fleet(4, moving_by(0.2)), zeros())
    assert np.allclose(weights(wrapped), weights(plain), atol=1e-3)


def test_types_are_kept_and_counters_are_not_released(gateway, budgeted):
    first = ArrayRecord({"0": Array(np.zeros((2, 1), np.float32)), "1": Array(np.array([7]))})
    job = gateway.submit(**NEARLY_EXACT | {"rounds": 2, "clip": 2})
    trained, counter = budgeted(job).start(Fleet(4, moving_by(1)), first).arrays.to_numpy_ndarrays()
    assert (trained.dtype, trained.shape, counter.dtype, counter[0]) == (np.float32, (2, 1), int, 7)
    assert np.allclose(trained, 2, atol=1e-3)


def test_more_rounds_than_the_job_has_are_refused_for_free(gateway, budgeted):
    job, fleet = gateway.submit(**NEARLY_EXACT), Fleet(4, moving_by(0))
    with pytest.raises(PrivacyBudgetExhausted, match="has 1 rounds"):
        budgeted(job).start(fleet, zeros(), num_rounds=2)
    assert (fleet.rounds, gateway.job(job)["charges"]) == ([], [])


def test_a_loop_of_one_s_own_cannot_run_past_the_charge(gateway, budgeted):
    strategy = budgeted(gateway.submit(**NEARLY_EXACT | {"rounds": 2}))
    fleet = Fleet(4, moving_by(0))
    for _ in range(2):
        messages = strategy.configure_train(1, zeros(), ConfigRecord(), fleet)
        replies = fleet.send_and_receive(messages, None)
        strategy.aggregate_train(1, replies)
        with pytest.raises(RuntimeError, match="once"):
            strategy.aggregate_train(1, replies)
    with pytest.raises(PrivacyBudgetExhausted):
        strategy.configure_train(1, zeros(), ConfigRecord(), fleet)


def test_one_charge_pays_for_one_run(gateway, budgeted):
    job, fleet = gateway.submit(**NEARLY_EXACT | {"rounds": 2}), Fleet(4, moving_by(0))
    strategy = budgeted(job)
    strategy.start(fleet, zeros(), num_rounds=1)
    with pytest.raises(PrivacyBudgetExhausted):
        strategy.start(fleet, zeros())
    with pytest.raises(LedgerError, match="done"):
        budgeted(job).start(fleet, zeros())
    assert (len(fleet.rounds), len(gateway.job(job)["charges"])) == (1, 1)


def test_no_node_is_asked_without_a_charge(gateway, budgeted):
    fleet = Fleet(4, moving_by(0))
    first, second = (
        gateway.submit(parties={"fleet": "watches"}, epsilon=0.6, rate=1) for _ in "12"
    )
    budgeted(first).start(Fleet(4, moving_by(0)), zeros())
    for strategy, code in [
        (budgeted(second), "budget_spent"),
        (budgeted(gateway.submit(is_approved=False)), "conflict"),
        (budgeted(gateway.submit(), user="olga"), "forbidden"),
        (budgeted("../budget"), "not_found"),
        (Budgeted(FedAvg(), second, gateway.url, "wrong"), "unauthenticated"),
        (Budgeted(FedAvg(), second, "no address", "any"), None),
    ]:
        with pytest.raises(LedgerError) as refusal:
            strategy.start(fleet, zeros())
        assert refusal.value.code == code
    assert not fleet.rounds


def test_what_cannot_be_trained_is_refused_for_free(gateway, budgeted):
    job, fleet = gateway.submit(), Fleet(4, moving_by(0))
    with pytest.raises(ValueError, match="no floating-point"):
        budgeted(job).start(fleet, ArrayRecord([np.zeros(2, int)]))
    with pytest.raises(ValueError, match="same content"):
        budgeted(job, FedAvg(fraction_train=0)).start(fleet, zeros())
    assert gateway.job(job)["state"] == "approved"


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/jobs/{}/cancel", None, "cancelled"),
        ("/v1/policy/freeze", {"datasets": ["tablets"], "reason": "A test."}, "frozen"),
    ],
)
def test_it_stops_when_cancelled_or_frozen(gateway, budgeted, path, body, cause):
    job = gateway.submit(**NEARLY_EXACT | {"rounds": 5, "parties": {"fleet": "tablets"}})

    def reply(message):
        gateway.ask("POST", path.format(job), body, "olga")
        return moving_by(0)(message)

    fleet = Fleet(2, reply)
    with pytest.raises(LedgerError, match=cause):
        budgeted(job).start(fleet, zeros())
    assert len(fleet.rounds) == 1


def test_its_job_shows_how_far_it_is(gateway, budgeted):
    job, seen = gateway.submit(**NEARLY_EXACT | {"rounds": 3}), []

    def reply(message):
        seen.append(gateway.job(job)["parties"][0]["progress"])
        return moving_by(0)(message)

    budgeted(job).start(Fleet(2, reply), zeros())
    assert seen[-1] == {"step": "training", "done": 2, "of": 3}


def test_a_paid_run_outlasts_a_gateway_that_stops_answering(gateway, budgeted):
    strategy = budgeted(gateway.submit(**NEARLY_EXACT | {"rounds": 3}))

    def reply(message):
        strategy._job._url = "no address"
        return moving_by(0.1)(message)

    assert np.allclose(weights(strategy.start(Fleet(4, reply), zeros())), 0.3, atol=1e-3)


def test_a_run_that_fails_ends_its_job_and_tells_only_the_type(gateway, budgeted):
    def reply(message):
        raise OSError("a private detail")

    job = gateway.submit(**NEARLY_EXACT)
    with pytest.raises(OSError, match="private"):
        budgeted(job).start(Fleet(2, reply), zeros())
    ended = gateway.job(job)
    assert (ended["state"], len(ended["charges"])) == ("cancelled", 1)
    assert "OSError" in ended["cause"]
    assert "private" not in ended["cause"]
