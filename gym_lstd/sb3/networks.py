"""The actions, values and hidden layers of each family of SB3 networks.

Actions are drawn in NumPy with the caller's noise, from the parameters that the network outputs. That is
faster than torch.distributions and uses no global state.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from stable_baselines3.common.torch_layers import MlpExtractor

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import seeded_global_random
from gym_lstd.policies.choices import Array, Categorical, Choices, Gaussian
from gym_lstd.sb3.layers import Chain, InTorch, Lstm, features_of, tensors
from gym_lstd.sb3.modules import acts_as_stock, frozen_copy, is_stock
from gym_lstd.spaces import Batch

__all__ = ["Network", "epsilon_greedy", "is_stock", "read_network"]

_CRITIC_DRAWS = 8
_ILLEGAL = np.float32(-1e8)  # the logit that MaskablePPO gives an illegal action
_LOG_STD_RANGE = (-20, 2)  # that of SAC, TQC and CrossQ
_NO_DEVIATION = np.zeros(1)


class Network:
    """Any SB3 policy, asked through its own `predict`. Subclasses know one family each.

    Attributes:
        memory_shape: that of a recurrent network's state in one episode, or None.
    """

    critic_note = "This kind of model has no critic that can be read."

    def __init__(self, module: Any, deterministic: bool, epsilon: float) -> None:
        self.module = frozen_copy(module)
        self.action_space = self.module.action_space
        self.deterministic = deterministic
        self.epsilon = 0.0 if deterministic else epsilon
        self.uses_sde = any(getattr(part, "use_sde", False) for part in self.module.modules())
        self.is_maskable = "MaskableActorCriticPolicy" in _stock_ancestors(module)
        lstm = getattr(module, "lstm_hidden_state_shape", None)
        self.memory_shape = lstm and (2, lstm[0], lstm[2])
        self._read()

    def _read(self) -> None:
        """Find the layers that the other methods use."""

    @property
    def manner(self) -> str:
        """How it chooses actions."""
        if self.deterministic:
            return "deterministic"
        return "sampling, with gSDE noise drawn afresh at every step" if self.uses_sde else "sampling"

    def choices(self, inputs: Batch, masks: BoolArray | None, memory: Array | None) -> Choices | None:
        """What the network offers, if that can be read. `memory` is moved on in place."""
        return None

    def predict(
        self, inputs: Batch, rng: np.random.Generator, masks: BoolArray | None, memory: Array | None
    ) -> Array:
        """The actions of a network whose `choices` cannot be read."""
        options: dict[str, object] = {"action_masks": masks} if self.is_maskable else {}
        if memory is not None:
            options["state"] = tuple(np.ascontiguousarray(memory.transpose(1, 2, 0, 3)))
        with seeded_global_random(rng):
            if self.uses_sde:
                self.module.reset_noise(spaces.batch_length(inputs))
            actions, state = self.module.predict(inputs, deterministic=self.deterministic, **options)
        if memory is not None:
            memory[:] = np.transpose(state, (2, 0, 1, 3))
        if self.epsilon:
            explores = rng.random(len(actions)) < self.epsilon
            actions[explores] = rng.integers(self.action_space.n, size=explores.sum())
        return np.asarray(actions)

    def values(self, inputs: Batch, rng: np.random.Generator) -> Array | None:
        return None

    def hidden(self, inputs: Batch) -> Array | None:
        return None


class _ToAction:
    """From a network's outputs to a Box of actions, through tanh if it `squashes`."""

    def __init__(self, space: Box, squashes: bool) -> None:
        self.shape, self.dtype, self.squashes = space.shape, space.dtype, squashes
        self.low, self.high = space.low.ravel(), space.high.ravel()
        if squashes:
            self.middle, self.reach = (self.high + self.low) / 2, (self.high - self.low) / 2

    def __call__(self, outputs: Array) -> Array:
        if self.squashes:
            outputs = self.middle + self.reach * np.tanh(outputs)
        actions: Array = np.minimum(np.maximum(outputs, self.low), self.high).astype(self.dtype, copy=False)
        return actions if len(self.shape) == 1 else actions.reshape(outputs.shape[:-1] + self.shape)


class ActorCritic(Network):
    """PPO, A2C, TRPO, MaskablePPO and RecurrentPPO."""

    critic_note = "The value head, which was trained on the sampling policy."

    def _read(self) -> None:
        module, space = self.module, self.action_space
        body = module.mlp_extractor
        self._features = features_of(module, module.pi_features_extractor)
        self._lstm = Lstm(module.lstm_actor) if self.memory_shape else None
        self._latent = Chain(body.policy_net if type(body) is MlpExtractor else InTorch(body.forward_actor))
        self._head = Chain(module.action_net)
        if isinstance(space, Box):
            self._to_action = _ToAction(space, module.squash_output)
            self._deviation = _deviations(module)
        if self.memory_shape:
            self.critic_note = "A recurrent critic is not a function of the observation."

    def choices(self, inputs: Batch, masks: BoolArray | None, memory: Array | None) -> Choices:
        features = self._features(inputs)
        if self._lstm and memory is not None:
            features = self._lstm(features, memory)
        latent = self._latent(features)
        outputs, space = self._head(latent), self.action_space
        if isinstance(space, Box):
            deviation = np.sqrt(latent**2 @ self._deviation**2) if self.uses_sde else self._deviation
            return Gaussian(outputs, deviation, self._to_action)
        if masks is not None:
            if masks.shape != outputs.shape:
                raise InvalidInputError(
                    f"An action mask has {masks.shape[-1]} flags. Give {outputs.shape[1]}, as for {space}."
                )
            outputs = np.where(masks, outputs, _ILLEGAL)
        if isinstance(space, Discrete):
            return Categorical(outputs)
        if isinstance(space, MultiDiscrete):
            return Categorical(outputs, space.nvec)
        if not self.is_maskable:  # which has a logit for off as well as on
            outputs = np.stack([np.zeros_like(outputs), outputs], axis=-1).reshape(len(outputs), -1)
        return Categorical(outputs, np.full(outputs.shape[1] // 2, 2))

    def values(self, inputs: Batch, rng: np.random.Generator) -> Array | None:
        return None if self.memory_shape else InTorch(self.module.predict_values)(inputs).ravel()

    def hidden(self, inputs: Batch) -> Array | None:
        if self.memory_shape:
            return None
        module = self.module
        features = features_of(module, module.vf_features_extractor)
        return Chain(features, InTorch(module.mlp_extractor.forward_critic))(inputs)


class QLearner(Network):
    """DQN and QRDQN."""

    critic_note = (
        "The action values (quantiles averaged, if any), weighted by the evaluated policy. They were "
        "trained for the greedy policy, so they leave out the cost of later exploration."
    )

    def _read(self) -> None:
        name = "q_net" if hasattr(self.module, "q_net") else "quantile_net"
        net = getattr(self.module, name)
        layers = getattr(net, name)
        self._hidden = Chain(features_of(net, net.features_extractor), layers[:-1])
        self._head = Chain(layers[-1])
        self.deterministic = not self.epsilon

    @property
    def manner(self) -> str:
        return f"epsilon-greedy with epsilon {self.epsilon:.3g}" if self.epsilon else "greedy"

    def _action_values(self, inputs: Batch) -> Array:
        outputs, count = self._head(self._hidden(inputs)), self.action_space.n
        return outputs if outputs.shape[1] == count else outputs.reshape(len(outputs), -1, count).mean(axis=1)

    def choices(self, inputs: Batch, masks: BoolArray | None, memory: Array | None) -> Choices:
        scores = self._action_values(inputs)
        return Categorical(np.log(epsilon_greedy(scores, self.epsilon)) if self.epsilon else scores)

    def values(self, inputs: Batch, rng: np.random.Generator) -> Array:
        action_values = self._action_values(inputs)
        return np.asarray((epsilon_greedy(action_values, self.epsilon) * action_values).sum(axis=1))

    def hidden(self, inputs: Batch) -> Array:
        return self._hidden(inputs)


class DeterministicActor(Network):
    """TD3 and DDPG."""

    critic_note = (
        "The least of the Q-networks at the actor's action. TD3 trains them on a target with action noise "
        "and takes a minimum, so they run low by design; DDPG has one network and neither device."
    )

    def _read(self) -> None:
        actor = self.module.actor
        self._hidden = Chain(features_of(actor, actor.features_extractor), actor.mu[:-2])
        self._mean = Chain(actor.mu[-2])  # the last layer is the tanh
        self._to_action = _ToAction(self.action_space, squashes=True)
        self.deterministic = True

    def choices(self, inputs: Batch, masks: BoolArray | None, memory: Array | None) -> Gaussian:
        latent = self._hidden(inputs)
        deviation = _NO_DEVIATION if self.deterministic else self._deviation_at(latent)
        return Gaussian(self._mean(latent), deviation, self._to_action)

    def _deviation_at(self, latent: Array) -> Array:
        return _NO_DEVIATION

    def values(self, inputs: Batch, rng: np.random.Generator) -> Array:
        offered = self.choices(inputs, None, None)
        noise = offered.noise(rng, 1 if self.deterministic else _CRITIC_DRAWS, len(offered.mean))
        draws = np.tanh(offered.mean + offered.deviation * noise).astype(np.float32)
        critic = partial(self.module.critic, tensors(inputs))
        return np.asarray(np.mean([self._combine(critic(tensors(a))).numpy() for a in draws], axis=0))

    def _combine(self, critics: Any) -> Any:
        return torch.cat(critics, dim=1).amin(dim=1)

    def hidden(self, inputs: Batch) -> Array:
        return self._hidden(inputs)


class SoftActor(DeterministicActor):
    """SAC and CrossQ."""

    critic_note = (
        "The least of the Q-networks, averaged over the evaluated policy's actions. It includes the entropy "
        "bonus of later steps, so it is another quantity than the return, and a gap is not critic error."
    )

    def _read(self) -> None:
        actor = self.module.actor
        self._hidden = Chain(features_of(actor, actor.features_extractor), actor.latent_pi)
        self._mean = Chain(actor.mu)
        self._to_action = _ToAction(self.action_space, squashes=True)
        if self.uses_sde:
            self._variance = _deviations(actor) ** 2
        else:
            self._log_deviation = Chain(actor.log_std)

    def _deviation_at(self, latent: Array) -> Array:
        if self.uses_sde:
            return np.asarray(np.sqrt(latent**2 @ self._variance))
        return np.asarray(np.exp(self._log_deviation(latent).clip(*_LOG_STD_RANGE)))


class QuantileSoftActor(SoftActor):
    """TQC."""

    critic_note = (
        "The mean over all critics and quantiles, averaged over the evaluated policy's actions. It includes "
        "the entropy bonus of later steps and was trained with the top quantiles dropped, so it is another "
        "quantity than the return, and a gap is not critic error."
    )

    def _combine(self, critics: Any) -> Any:
        return critics.mean(dim=(1, 2))


class SearchedActor(Network):
    """ARS."""

    def _read(self) -> None:
        module = self.module
        layers = module.action_net[:-1] if module.squash_output else module.action_net
        self._outputs = Chain(features_of(module, module.features_extractor), layers)
        self.deterministic = True
        if isinstance(self.action_space, Box):
            self._to_action = _ToAction(self.action_space, module.squash_output)

    def choices(self, inputs: Batch, masks: BoolArray | None, memory: Array | None) -> Choices:
        if isinstance(self.action_space, Box):
            return Gaussian(self._outputs(inputs), _NO_DEVIATION, self._to_action)
        return Categorical(self._outputs(inputs))


_FAMILIES: dict[str, type[Network]] = {
    "ActorCriticPolicy": ActorCritic,
    "MaskableActorCriticPolicy": ActorCritic,
    "DQNPolicy": QLearner,
    "QRDQNPolicy": QLearner,
    "TD3Policy": DeterministicActor,
    "SACPolicy": SoftActor,
    "CrossQPolicy": SoftActor,
    "TQCPolicy": QuantileSoftActor,
    "ARSPolicy": SearchedActor,
}


def read_network(module: Any, deterministic: bool, epsilon: float) -> Network:
    """The reader for an SB3 policy. One that overrides how it acts is only asked through `predict`."""
    families = [_FAMILIES[name] for name in _stock_ancestors(module) if name in _FAMILIES]
    return (families[0] if families and acts_as_stock(module) else Network)(module, deterministic, epsilon)


def _stock_ancestors(module: object) -> list[str]:
    return [cls.__name__ for cls in type(module).__mro__ if is_stock(cls)]


def _deviations(actor: Any) -> Array:
    """Those of the noise, or of gSDE's matrix. With that drawn afresh each step, its noise is Gaussian."""
    return np.asarray(
        (actor.action_dist.get_std(actor.log_std) if actor.use_sde else actor.log_std.exp()).numpy()
    )


def epsilon_greedy(scores: Array, epsilon: float) -> FloatArray:
    probabilities = np.full(scores.shape, epsilon / scores.shape[1])
    probabilities[np.arange(len(scores)), scores.argmax(axis=1)] += 1 - epsilon
    return probabilities
