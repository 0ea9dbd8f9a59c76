import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from scipy.stats import ks_2samp
from stable_baselines3 import PPO
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from gym_lstd import Transitions, collect, spaces
from gym_lstd.data.inputs import resolve
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.policies import seeded_global_random
from gym_lstd.sb3 import BaseCallback, require_separate

ALGORITHMS = ["PPO", "A2C", "TRPO", "DQN", "QRDQN", "SAC", "TD3", "DDPG", "TQC", "CrossQ", "ARS"]


def env_of(model):
    return "CartPole-v1" if isinstance(model.action_space, Discrete) else "Pendulum-v1"


def states_of(model, n=50):
    return collect(env_of(model), None, n, seed=1).observations


def assert_same_distribution(ours, theirs):
    for column, other in zip(ours.T, theirs.T, strict=True):
        assert ks_2samp(column.round(5), other.round(5), method="asymp").pvalue > 1e-3


@pytest.mark.parametrize("name", ALGORITHMS)
def test_deterministic_actions_are_those_of_predict(trained, name):
    model = trained(name)
    for policy in (model, model.policy):
        batch = collect(env_of(model), policy, 40, seed=0, deterministic=True)
        expected, _ = model.predict(batch.observations, deterministic=True)
        np.testing.assert_allclose(batch.actions, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "action_space", "settings"),
    [
        ("PPO", Discrete(3), {}),
        ("PPO", MultiDiscrete([2, 3]), {}),
        ("PPO", MultiBinary(2), {}),
        ("PPO", Box(-1, 2, (2,)), {}),
        ("PPO", Box(-1, 2, (2,)), {"use_sde": True}),
        ("PPO", Box(-1, 2, (2,)), {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        ("SAC", Box(-1, 2, (2,)), {}),
        ("SAC", Box(-1, 2, (2,)), {"use_sde": True}),
        ("TQC", Box(-1, 2, (2,)), {}),
    ],
)
def test_sampled_actions_are_distributed_as_those_of_predict(train, toy, rng, name, action_space, settings):
    env = toy(Box(-1, 1, (3,)), action_space)
    model = train(name, env, **settings)
    policy, _ = resolve(model, env)
    repeated = np.tile(np.float32([0.9, -0.6, 0.3]), (5000, 1))
    if model.use_sde:
        model.policy.reset_noise(5000)
    ours, theirs = policy.act(repeated, rng), model.predict(repeated)[0]
    assert ours.shape == theirs.shape
    assert len(np.unique(ours)) > 1
    assert_same_distribution(ours.reshape(5000, -1), theirs.reshape(5000, -1))
    assert ("gSDE" in policy.description) == model.use_sde
    modes = resolve(model, env, deterministic=True)[0].act(repeated[:2], rng)
    np.testing.assert_allclose(modes, model.predict(repeated[:2], deterministic=True)[0], atol=1e-5)


def test_probabilities_are_exact_and_in_float64(trained):
    model = trained("PPO")
    states = states_of(model)
    probabilities = resolve(model, "CartPole-v1")[0].probabilities(states)
    expected = model.policy.get_distribution(torch.tensor(states)).distribution.probs.detach()
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-14)
    greedy = resolve(model, "CartPole-v1", deterministic=True)[0].probabilities(states)
    np.testing.assert_array_equal(greedy, np.eye(2)[expected.argmax(dim=1)])


@pytest.mark.parametrize("name", ["DQN", "QRDQN"])
def test_q_learners_explore_row_by_row_at_the_saved_rate(train, rng, name):
    model = train(name, exploration_final_eps=0.4, exploration_fraction=0.1)
    states = states_of(model, 4000)
    greedy = model.policy.predict(states)[0]
    policy, _ = resolve(model, "CartPole-v1")
    np.testing.assert_allclose(policy.probabilities(states), 0.2 + 0.6 * np.eye(2)[greedy])
    assert np.mean(policy.act(states, rng) != greedy) == pytest.approx(0.2, abs=0.03)
    np.testing.assert_array_equal(resolve(model.policy, "CartPole-v1")[0].act(states, rng), greedy)


@pytest.mark.parametrize("name", ALGORITHMS[:-1])
def test_critic_and_hidden_layer_match_the_network(trained, rng, name):
    model = trained(name)
    policy, _ = resolve(model, env_of(model), deterministic=True)
    states = states_of(model)
    actions, _ = model.predict(states, deterministic=True)
    net, tensor = model.policy, torch.tensor(states)
    hidden = torch.tensor(policy.network_features(states), dtype=torch.float32)
    with torch.no_grad():
        if name in ("PPO", "A2C", "TRPO"):
            expected = net.predict_values(tensor).ravel()
            from_hidden, output = net.value_net(hidden).ravel(), expected
        elif name == "DQN":
            expected = net.q_net(tensor).amax(dim=1)
            from_hidden, output = net.q_net.q_net[-1](hidden), net.q_net(tensor)
        elif name == "QRDQN":
            expected = net.quantile_net(tensor).mean(dim=1).amax(dim=1)
            from_hidden, output = (
                net.quantile_net.quantile_net[-1](hidden),
                net.quantile_net(tensor).flatten(1),
            )
        else:
            output = torch.tensor(actions / 2)
            q = net.critic(tensor, output)
            expected = q.mean(dim=(1, 2)) if name == "TQC" else torch.hstack(q).amin(dim=1)
            from_hidden = (net.actor.mu[-2] if name in ("TD3", "DDPG") else net.actor.mu)(hidden).tanh()
    np.testing.assert_allclose(policy.critic(states, rng), expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(from_hidden, output, atol=1e-4)
    assert ("entropy" in policy.critic_note) == (name in ("SAC", "TQC", "CrossQ"))
    assert policy.gamma == model.gamma


def test_large_batches_are_answered_in_pieces(trained):
    policy, _ = resolve(trained("PPO"), "CartPole-v1")
    states = states_of(trained("PPO"))
    pieces = policy.network_features(np.tile(states, (200, 1)))
    np.testing.assert_allclose(pieces, np.tile(policy.network_features(states), (200, 1)), atol=1e-6)


def test_soft_critic_averages_over_sampled_actions(trained, rng):
    model = trained("SAC")
    repeated = np.repeat(states_of(model, 1), 3000, axis=0)
    with torch.no_grad():
        q = model.critic(torch.tensor(repeated), torch.tensor(model.predict(repeated)[0] / 2))
    draws = torch.hstack(q).amin(dim=1).numpy()
    ours = resolve(model, "Pendulum-v1")[0].critic(repeated, rng)
    assert ours.mean() == pytest.approx(draws.mean(), abs=0.1 * float(draws.std()))


def test_model_without_critic_or_discount(trained, rng):
    policy, _ = resolve(trained("ARS"), "Pendulum-v1")
    assert policy.gamma is None
    assert policy.critic(np.zeros((2, 3)), rng) is None


IMAGE = Box(0, 255, (36, 40, 3), np.uint8)


@pytest.mark.parametrize(
    ("space", "kind", "settings"),
    [
        (Discrete(5), "MlpPolicy", {}),
        (MultiDiscrete([2, 4]), "MlpPolicy", {}),
        (IMAGE, "CnnPolicy", {"share_features_extractor": False}),
        (Dict([("z", Box(-1, 1, (2,))), ("image", IMAGE), ("d", Discrete(3))]), "MultiInputPolicy", {}),
    ],
)
def test_other_observations(train, toy, rng, space, kind, settings):
    model = train("A2C", toy(space), kind, steps=0, policy_kwargs=settings)
    for source in (toy(space), model.get_env()):
        policy, source = resolve(model, source)
        batch = collect(source, policy, 10, seed=0)
        assert batch.observation_space == space
        tensors, _ = model.policy.obs_to_tensor(batch.observations)
        with torch.no_grad():
            probabilities = model.policy.get_distribution(tensors).distribution.probs
            values = model.policy.predict_values(tensors)
            head = model.policy.value_net(torch.tensor(policy.network_features(batch.observations)).float())
        np.testing.assert_allclose(policy.probabilities(batch.observations), probabilities, atol=1e-5)
        np.testing.assert_allclose(policy.critic(batch.observations, rng), values.ravel(), atol=1e-4)
        np.testing.assert_allclose(head, values, atol=1e-4)


def test_a_policy_that_acts_its_own_way_is_asked_through_predict(train, rng):
    class AlwaysLeft(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return torch.zeros(len(observation), dtype=torch.int64)

    policy, source = resolve(train("PPO", policy=AlwaysLeft), "CartPole-v1")
    assert not collect(source, policy, 30, seed=0).actions.any()
    assert policy.probabilities(np.zeros((1, 4))) is None


def test_a_swapped_distribution_is_honoured(train):
    model = train("A2C", "Pendulum-v1", steps=0)
    model.policy.action_dist = SquashedDiagGaussianDistribution(1)
    batch = collect("Pendulum-v1", model, 20, seed=0, deterministic=True)
    np.testing.assert_allclose(
        batch.actions, model.predict(batch.observations, deterministic=True)[0], atol=1e-6
    )


def test_an_algorithm_that_acts_its_own_way_is_refused():
    class Contrary(PPO):
        def predict(self, observation, **options):
            return 1 - super().predict(observation, **options)[0], None

    with pytest.raises(UnsupportedError, match="predict method of its own"):
        resolve(Contrary("MlpPolicy", "CartPole-v1"), "CartPole-v1")


@pytest.mark.parametrize("pair", [(Discrete(3, start=1), Discrete(2)), (Discrete(3), Discrete(2, start=-1))])
def test_offset_discrete_spaces_are_refused(train, toy, pair):
    with pytest.raises(UnsupportedError, match="ignores the start"):
        resolve(train("A2C", toy(*pair), steps=0), toy(*pair))


def test_a_source_that_does_not_fit_is_refused(trained, train):
    for env in ("Acrobot-v1", "Blackjack-v1", "FrozenLake-v1"):
        with pytest.raises(InvalidInputError, match="observations of"):
            resolve(trained("PPO"), env)
    rescaled = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    with pytest.raises(InvalidInputError, match="actions of"):
        resolve(trained("SAC"), rescaled)
    normalised = train("A2C", gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), steps=0)
    with pytest.raises(InvalidInputError, match="NormalizeObservation"):
        resolve(normalised, "CartPole-v1")


@pytest.mark.parametrize("name", ["DQN", "PPO"])
def test_nan_observations_are_refused(trained, rng, name):
    with pytest.raises(InvalidInputError, match="NaN"):
        resolve(trained(name), "CartPole-v1")[0].act(np.full((1, 4), np.nan), rng)


def test_logged_arrays_take_the_models_action_space(trained):
    states = states_of(trained("PPO"), 6).astype(float)
    batch = Transitions(states[:-1], np.zeros(5), np.ones(5), states[1:], np.zeros(5))
    policy, source = resolve(trained("PPO"), batch)
    assert source.action_space == Discrete(2)
    assert policy.probabilities(source.next_observations).shape == (5, 2)
    with pytest.raises(InvalidInputError, match="does not fit the model"):
        resolve(trained("SAC"), batch)


@pytest.mark.parametrize("name", ["PPO", "DQN", "CrossQ", "ARS"])
def test_model_and_global_state_are_untouched_and_seeds_repeat(trained, random_states, rng, name):
    model = trained(name)
    model.policy.set_training_mode(True)
    weights, before = pickle.dumps([w.tolist() for w in model.policy.state_dict().values()]), random_states()
    policy, source = resolve(model, env_of(model))
    first = collect(source, policy, 30, seed=3)
    policy.critic(first.observations, rng)
    again = collect(source, pickle.loads(pickle.dumps(policy)), 30, seed=3)
    assert spaces.equal_rows(first.actions, again.actions).all()
    assert random_states() == before
    assert model.policy.training
    assert pickle.dumps([w.tolist() for w in model.policy.state_dict().values()]) == weights


def test_a_function_that_samples_from_torch_is_seeded_too(trained, random_states):
    model = trained("A2C")  # training reseeds, so it must not happen inside the policy
    before = random_states()
    first, again = (collect("CartPole-v1", lambda o: model.predict(o)[0], 30, seed=0) for _ in "12")
    np.testing.assert_array_equal(first.actions, again.actions)
    with seeded_global_random(np.random.default_rng(0)):
        torch.rand(1)
    assert random_states() == before


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_evaluating_from_a_callback_does_not_change_the_run(train, name):
    class Evaluate(BaseCallback):
        def _on_step(self):
            if self.n_calls % 10 == 0:
                require_separate(self.model, "Pendulum-v1")
                batch = collect("Pendulum-v1", self.model, 10, seed=0, deterministic=True)
                seen = self.training_env.normalize_obs(batch.observations)
                np.testing.assert_allclose(
                    batch.actions, self.model.policy.predict(seen, deterministic=True)[0], atol=1e-5
                )
            return True

    def final_weights(callback):
        env = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]))
        model = train(name, env, use_sde=True)
        return model.learn(32, callback).policy.parameters_to_vector()

    np.testing.assert_array_equal(final_weights(Evaluate()), final_weights(None))


def test_the_training_environment_is_not_separate(train):
    env = gym.make("CartPole-v1")
    model = train("A2C", env, steps=0)
    for same in (env, model.get_env(), gym.vector.SyncVectorEnv([lambda: env])):
        with pytest.raises(InvalidInputError, match="trains on"):
            require_separate(model, same)
