from functools import cached_property

import numpy as np
from gymnasium.spaces import Discrete
from pydantic import Field

import rlgui


class OptimisticSettings(rlgui.Settings):
    learning_rate: float = Field(0.5, gt=0, le=1, title="Learning rate α", description="The TD step size.")
    initial_value: float = Field(1.0, title="Initial value Q₀", description="The initial Q-value.")


class GreedyPolicy(rlgui.Policy):
    def __init__(self, q_table):
        self.q_table = q_table

    def decide(self, observations, rng):
        q_values = self.q_table[observations]
        return rlgui.Decision(q_values.argmax(axis=1), q_values)


class OptimisticQLearning(rlgui.Algorithm):
    """Greedy Q-learning that explores through optimistic initial values."""

    settings_class = OptimisticSettings

    def __init__(self, task):
        super().__init__(task)
        self.q_table = np.full([space.n for space in task.world.spaces], self.settings.initial_value)

    @cached_property
    def vector_env(self):
        return self.task.world.make_batch(1, self.task.seed, rlgui.BatchOptions())

    def advance(self, steps):
        for _ in range(steps):
            state = self.vector_env.observations[0]
            action = self.q_table[state].argmax()
            result = self.vector_env.step(np.array([action]))
            next_value = 0 if result.terminated[0] else self.q_table[result.arrivals[0]].max()
            td_error = result.rewards[0] + self.task.discount * next_value - self.q_table[state, action]
            self.q_table[state, action] += self.settings.learning_rate * td_error
            self.steps += 1
            if result.finished[0]:
                self.report(rlgui.RETURN, self.steps, result.scores[0])

    def snapshot(self):
        return rlgui.Snapshot(self.steps)

    def policy(self):
        return GreedyPolicy(self.q_table)

    def state(self):
        return {"q_table": self.q_table}

    def restore(self, state):
        self.q_table = rlgui.saved_array(state, "q_table", like=self.q_table)


DISCRETE_STATES = rlgui.Need("discrete observations", lambda world: isinstance(world.spaces[0], Discrete))
rlgui.register_algorithm("optimistic-q", OptimisticQLearning, needs=[DISCRETE_STATES, rlgui.DISCRETE_ACTIONS])
