import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import gym_lstd
from gym_lstd.data.inputs import resolve
from gym_lstd.errors import GymLSTDError


@pytest.fixture
def table(orders):
    wanted = np.where((orders.stock < 4) & (orders.region != "west"), "buy", "wait")
    return orders.assign(
        action=np.where(orders.action > 2, "buy", "wait"),
        target=wanted,
        target_wait=1.0 * (wanted == "wait"),
        target_buy=1.0 * (wanted == "buy"),
    )


def choices(target, source):
    policy, log = resolve(target, source)
    actions = policy.act(log.observations, np.random.default_rng(0))
    return np.array(log.action_labels)[actions] if log.action_labels else actions


@pytest.mark.parametrize(
    "target",
    [
        lambda row: "buy" if row["stock"] < 4 and row["region"] != "west" else "wait",
        lambda row: "buy" if row.stock in range(4) and row.region != "west" else "wait",
        lambda region, stock: "buy" if stock < 4 and region != "west" else "wait",
        lambda x: "buy" if x[3] < 4 and not x[2] else "wait",
        "target",
        "target_*",
        ["target_wait", "target_buy"],
    ],
)
def test_a_target_in_the_terms_of_the_table(table, target):
    assert (choices(target, table) == table.target).all()


def test_a_rule_of_one_column(orders):
    assert (choices(lambda stock: 5 if stock == 0 else 1, orders) == np.where(orders.stock, 1, 5)).all()
    assert (choices(lambda region: int(region == "west"), orders) == (orders.region == "west")).all()
    for rule in (lambda x: min(x, 3), lambda row: min(row["stock"], 3)):
        assert (choices(rule, orders.drop(columns="region")) == orders.stock.clip(upper=3)).all()


def test_classifiers(table):
    log, inputs = gym_lstd.read_log(table), table[["stock", "region"]]
    coder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    for model in (
        make_pipeline(coder, DecisionTreeClassifier()).fit(inputs, table.target),
        DecisionTreeClassifier().fit(pd.get_dummies(inputs), table.target),
        DecisionTreeClassifier().fit(log.observations, table.target),
    ):
        assert (choices(model, log) == table.target).all()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (lambda row: row["demand"], "reads 'demand'.*observation="),
        (lambda stock, price: "buy", "reads 'price', but the observation is region, stock"),
        (lambda row: "sell", "chose 'sell', which the log never tries"),
        ("tagret", "neither a file nor a spare column"),
        (["target_buy", "target_buy"], "sum of 1"),
    ],
)
def test_targets_that_do_not_fit(table, target, message):
    with pytest.raises(GymLSTDError, match=message):
        choices(target, table)
