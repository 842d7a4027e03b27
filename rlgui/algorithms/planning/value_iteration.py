"""Value iteration: V(s) ← max over a of Σ p(s', r | s, a) [r + γ V(s')], for every state in turn.

Sutton and Barto (2018), section 4.4.
"""

from rlgui.algorithms.planning.convergence import IterativePlanner, SweepSettings


class ValueIteration(IterativePlanner[SweepSettings]):
    settings_class = SweepSettings

    def update_values(self) -> float | None:
        return self.backup_states(self.problem)
