import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_lstd.errors import InvalidInputError
from gym_lstd.search import UCB1, UCB1Tuned
from gym_lstd.search.budget import slices
from gym_lstd.search.rules import Rule
from gym_lstd.search.simulation import NO_MOVES, credit, descend, impose, update
from gym_lstd.search.tree import edges_of, expand, find_node, inherit, new_tree, reserve, set_prior


def small_tree(players, n_actions=4):
    tree = reserve(new_tree(n_actions, 8), 8, 8 * n_actions)
    for key, player in enumerate(players):
        expand(tree, find_node(tree, key, player), np.arange(n_actions))
    return tree


def by_action(tree, node, field):
    edges = edges_of(tree, node)
    return edges[field][np.argsort(edges["action"])].tolist()


@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=60))
def test_nodes_are_found_again_as_the_tree_grows(keys):
    tree, known = new_tree(1, 1), {}
    for key in keys + keys:
        tree = reserve(tree, 1, 0)
        assert find_node(tree, key, 0) == known.setdefault(key, len(known))


def test_returns_are_discounted_and_change_sign_for_the_second_player():
    tree = small_tree([0, 1])
    impose(tree, 0, 2)
    credit(tree, 1.0, 0.5)
    impose(tree, 1, 3)
    credit(tree, 2.0, 0.25)
    update(tree, Rule(), 8.0, NO_MOVES, NO_MOVES)
    assert by_action(tree, 1, "value") == [0, 0, 0, -4]
    assert by_action(tree, 0, "value") == [0, 0, 3, 0]


def test_only_the_travelled_path_is_updated():
    tree = small_tree([0, 0, 0])
    for parent, value in ((0, 1.0), (1, 0.0)):
        impose(tree, parent, 0)
        impose(tree, 2, 1)
        update(tree, Rule(), value, NO_MOVES, NO_MOVES)
    assert [by_action(tree, node, "value")[0] for node in (0, 1)] == [1, 0]
    assert by_action(tree, 2, "value")[1] == 0.5


def test_rave_credits_an_action_to_whoever_took_it_first():
    tree = small_tree([0, 1], n_actions=5)
    impose(tree, 0, 0)
    impose(tree, 1, 1)
    update(tree, Rule(rave=10.0, global_rave=1.0), 1.0, np.array([2, 3, 3, 2]), np.array([0, 1, 0, 1]))
    assert by_action(tree, 0, "rave_value") == [1, 0, 1, 0, 0]
    assert by_action(tree, 1, "rave_value") == [0, -1, 0, -1, 0]
    assert tree.actions["rave_count"].tolist() == [[1, 0, 1, 0, 0], [0, 1, 0, 1, 0]]


@pytest.mark.parametrize(("visits", "expected"), [(99, 1), (101, 0)])
def test_rave_and_the_mean_weigh_the_same_after_k_visits(visits, expected):
    tree = small_tree([0], n_actions=2)
    tree.nodes["visits"][0] = visits
    tree.edges["visits"][:2] = tree.edges["rave_count"][:2] = 1
    tree.edges["value"][:2], tree.edges["rave_value"][:2] = (1, 0), (0, 1)
    assert descend(tree, Rule(exploration=0.0, rave=100.0), 0) == expected


def test_widening_admits_actions_by_prior_as_visits_grow():
    tree, rule = small_tree([0]), Rule(widening=0.5)
    for position, value in enumerate([0.1, 0.4, 0.3, 0.2]):
        set_prior(tree, 0, position, value, 0.0, 1.0)
    first_tried = {}
    for visit in range(1, 20):
        first_tried.setdefault(descend(tree, rule, 0), visit)
        update(tree, rule, 0.0, NO_MOVES, NO_MOVES)
    assert first_tried == {1: 1, 2: 4, 3: 9, 0: 16}


def test_a_full_tree_raises_instead_of_overrunning():
    with pytest.raises(IndexError, match="reserve"):
        find_node(new_tree(2, 2), 0, 0)


@pytest.mark.parametrize("kind", [UCB1, UCB1Tuned])
def test_bandits_follow_the_published_formulas(kind):
    rng = np.random.default_rng(0)
    bandit, history = kind(3), [[], [], []]
    for total in range(1500):
        arm = bandit.select()
        if total >= 3:
            bounds = []
            for rewards in history:
                u = math.log(total) / len(rewards)
                spread = min(0.25, np.var(rewards) + math.sqrt(2 * u)) if kind is UCB1Tuned else 2
                bounds.append(np.mean(rewards) + math.sqrt(u * spread))
            assert arm == np.argmax(bounds)
        history[arm].append(0.3 + 0.02 * arm + 0.3 * rng.random())
        bandit.update(arm, history[arm][-1])
    assert bandit.means == pytest.approx([np.mean(rewards) for rewards in history])


@pytest.mark.parametrize("kind", [UCB1, UCB1Tuned])
def test_regret_stays_within_the_logarithmic_bound(kind):
    rng, bandit, n = np.random.default_rng(0), kind(2), 10_000
    for chance in rng.random(n):
        arm = bandit.select()
        bandit.update(arm, chance < (0.3, 0.7)[arm])
    assert 1 < bandit.counts[0] < 8 * math.log(n) / 0.4**2


def test_bandits_refuse_what_would_break_the_bound():
    with pytest.raises(InvalidInputError, match="reward_range"):
        UCB1(2).update(0, 5)
    with pytest.raises(InvalidInputError, match="arm"):
        UCB1(2).update(2, 1)


@given(st.integers(1, 10_000))
def test_slices_spend_the_budget_exactly(n):
    assert sum(slices(n, None)) == n


def test_a_time_limit_ends_the_search():
    assert 1 < sum(slices(None, 0.001)) < 10**9


@pytest.mark.parametrize(("visits", "expected"), [(74, 1), (76, 0)])
def test_the_least_error_schedule_values_300_rave_trials_as_75_real_ones_if_k_is_100(visits, expected):
    tree = small_tree([0], n_actions=2)
    tree.edges["visits"][:2], tree.edges["rave_count"][:2] = visits, 300
    tree.edges["value"][:2], tree.edges["rave_value"][:2] = (1, 0), (0, 1)
    assert descend(tree, Rule(exploration=0.0, rave=100.0, least_error=True), 0) == expected


def test_guidance_shares_visits_among_equal_actions_as_the_prior_does():
    tree, rule = small_tree([0]), Rule(exploration=0.0, value_range=1.0, guidance=1.0)
    for position, favour in enumerate([0.1, 0.2, 0.3, 0.4]):
        set_prior(tree, 0, position, 0.0, 1.0, 0.0, favour)
    for _ in range(1000):
        descend(tree, rule, 0)
        update(tree, rule, 0.0, NO_MOVES, NO_MOVES)
    assert by_action(tree, 0, "visits") == pytest.approx([100, 200, 300, 400], abs=2)


def test_a_node_inherits_from_an_earlier_tree_and_leaves_it_as_it_was():
    earlier, tree = small_tree([0, 1]), reserve(new_tree(4, 8), 2, 4)
    impose(earlier, 1, 2)
    update(earlier, Rule(), 1.0, NO_MOVES, NO_MOVES)
    assert not inherit(tree, find_node(tree, 7, 0), earlier)
    node = find_node(tree, 1, 1)
    assert inherit(tree, node, earlier)
    impose(tree, node, 2)
    update(tree, Rule(), 0.0, NO_MOVES, NO_MOVES)
    assert by_action(tree, node, "value") == [0, 0, -0.5, 0]
    assert by_action(earlier, 1, "value") == [0, 0, -1, 0]
