"""Checks that everything an idle window displays belongs to its open world and run."""

from collections.abc import Iterator

import numpy as np
from PySide6.QtWidgets import QDockWidget

from rlgui.gui.main_window import MainWindow
from rlgui.gui.panels.plot import Plot, has_finite_points
from rlgui.gui.views.grid_canvas import GridCanvas


def find_stale_parts(window: MainWindow) -> Iterator[str]:
    session = window.session
    state, world, view = session.state, session.world, window.central_widget.tabs.currentWidget()
    snapshot, resolved = state.snapshot, state.resolved_config
    if world is not state.world:
        yield "the worker lacks the latest edit"
    if (
        snapshot
        and snapshot.mdp
        and world.is_finite
        and not state.validation_error
        and "world" not in resolved.pending_settings
    ):
        if list(snapshot.mdp.state_names) != list(world.mdp.state_names):
            yield "the values are of other states"
        elif not np.array_equal(snapshot.mdp.reward, world.mdp.reward):
            yield "the values are of other rewards"
    if view is None or not view.supports(world, state):
        if state.progress:
            yield "the view does not support the world"
    elif getattr(view, "step_record", state.step_record) is not state.step_record:
        yield "the rollout's image"
    for canvas in (
        view.findChildren(GridCanvas) if view and not state.secondary_player else ()
    ):  # a second player has its own scene
        if canvas.isVisible() and (
            canvas.scene.snapshot is not snapshot or canvas.scene.grid not in (None, world)
        ):
            yield "the grid scene"
    if (
        resolved
        and _get_panel(window, "Settings").fields["algorithm"].widget.currentText() != resolved.spec.title
    ):
        yield "the algorithm in the settings"
    yield from _find_stale_plots(window)


def _find_stale_plots(window: MainWindow) -> Iterator[str]:
    """While a run trains, a plot may lag behind it, but never be ahead."""
    state, panel = window.session.state, _get_panel(window, "Plots")
    series = state.progress.series if state.progress else {}
    displayed = {
        p.plotted_metric.key: p for p in panel.findChildren(Plot) if p.isVisibleTo(panel) and p.series
    }
    expected, is_training = (
        {key for key in series if has_finite_points(series[key])},
        state.is_training,
    )
    if set(displayed) - expected or (expected - set(displayed) and not is_training):
        yield "the set of plots"
    elif is_training:
        if any(plot.series.steps[-1] > state.progress.snapshot.steps for plot in displayed.values()):
            yield "a plot is ahead of the run"
    elif any(plot.is_outdated(series[key]) for key, plot in displayed.items()):
        yield "a plot differs from the run's curve"


def _get_panel(window: MainWindow, title: str) -> object:
    return window.findChild(QDockWidget, title).widget()
