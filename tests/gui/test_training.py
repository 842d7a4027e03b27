import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget

import rlgui
from rlgui.algorithms.common.diagnostics import EliteSelection
from rlgui.algorithms.registry import ALGORITHMS
from rlgui.gui.views.frame_stack_view import overlay_saliency
from rlgui.gui.widgets.manual_control import map_keys_to_actions
from rlgui.runs.run import Run
from tests.cli.conftest import rlgui as command_line  # noqa: F401 (a fixture)
from tests.runs.test_contract import assert_runs_equal, create_run, get_step_count


def get_summary_values(user):
    return {
        name.text(): value_label.text()
        for name, value_label in user.get_panel("Results").tiles
        if name.isVisible()
    }


def get_td_update_lines(user):
    td_panel = user.window.central_widget.td_update_panel
    return [line.text() for line in (td_panel.transition_label, td_panel.rule_label, td_panel.numeric_label)]


def test_window_cli_and_api_give_identical_results(user, command_line, tmp_path):  # noqa: F811
    user.session.confirm_discard = lambda on_confirmed, _: on_confirmed()
    for name in ALGORITHMS:
        template = create_run(name)
        defaults = Run(template.world, name, device="cpu").settings.to_dict()
        settings = {
            key: value for key, value in template.settings.to_dict().items() if value != defaults[key]
        }
        settings["budget"] = min(400, get_step_count(name))
        expected = rlgui.train(template.world.name, name, seed=3, device="cpu", **settings)

        options = " ".join(f"--set {key}={value}" for key, value in settings.items())
        line = f"train {template.world.name} --algorithm {name} --seed 3 --device cpu {options}"
        assert command_line(f"{line} --out {name}.safetensors").status == 0
        assert_runs_equal(expected, rlgui.load_run(tmp_path / f"{name}.safetensors", device="cpu"))

        user.open(template.world.name)
        for key, value in ({"algorithm": name, "seed": 3, "device": "cpu"} | settings).items():
            user.session.set_option(key, value)
        user.wait_until()
        user.run_to_completion()
        user.session.submit_command(
            lambda session: session.persistence.save_run(tmp_path / "window.safetensors")
        )
        user.wait_until()
        assert user.error_text == ""
        assert_runs_equal(expected, rlgui.load_run(tmp_path / "window.safetensors", device="cpu"))


def test_steered_agent_learns_from_each_key(user):
    user.open("cliff")
    user.select_algorithm("q-learning")
    user.session.set_option("preset", "classic")
    user.wait_until()
    user.set_setting("learning_rate", "0.5")
    user.click_button("Steer")
    user.press_key(Qt.Key_Up)
    assert get_td_update_lines(user) == [
        "From s = 3,0, a = up, to s′ = 2,0 for r = −1",
        "Q(s, a) ← Q(s, a) + α × (r + γ × max Q(s′, ·) − Q(s, a))",
        "Q(s, a) ← 0 + 0.5 × (−1 + 1 × 0 − 0) = −0.5",
    ]
    for key in Qt.Key_Down, Qt.Key_Up, *[Qt.Key_Right] * 11, Qt.Key_Down:
        user.press_key(key)
    canvas = user.view.canvas
    assert (canvas.agent_cell, canvas.restart_cell, user.state.step_record) == ((3, 11), (3, 0), None)
    assert get_td_update_lines(user)[2] == "Q(s, a) ← 0 + 0.5 × (−1 − 0) = −0.5"
    user.click(user.window.central_widget.options.layer_buttons["visits"])
    assert [canvas.scene.get_cell_info(row, 0).value for row in range(3)] == [0, 0, 2]

    user.click_button("Steer")
    user.press_key(Qt.Key_Up, widget=canvas)
    assert user.state.snapshot.steps == 15


def test_non_directional_actions_map_to_digits():
    keys = map_keys_to_actions(("south", "north", "pick up", "wait", "drop off"), [0, 1, 2, 4])
    assert keys == {"Down": 0, "Up": 1, "1": 2, "2": 4}


def test_suboptimal_cells_and_errors_match_exact_solution(user):
    user.open("cliff")
    user.select_algorithm("q-learning")
    assert user.state.speed < np.inf
    user.set_setting("budget", "300")
    user.run_to_completion()
    snapshot, exact = user.state.snapshot, rlgui.solve("cliff")
    # From the cell above the goal, only "down" is best.
    corner = list(snapshot.mdp.state_names).index("2,11")
    preferred = snapshot.mdp.to_dense(snapshot.greedy_mask, False)[corner].sum()
    scene = user.view.canvas.scene
    assert scene.is_suboptimal(corner) == (preferred > 1 or "down" not in scene.describe_cell(2, 11))
    marked = sum(map(scene.is_suboptimal, range(snapshot.mdp.state_count)))
    assert (get_summary_values(user)["Not optimal"], get_summary_values(user)["Exact value"]) == (
        str(marked),
        "-13",
    )
    assert marked > 0
    user.click(user.window.central_widget.options.layer_buttons["error"])
    assert user.view.canvas.scene.get_cell_info(0, 0).value == pytest.approx(
        abs(snapshot.values[0] - exact.values[0])
    )

    user.select_algorithm("value-iteration")
    assert (user.session.layer, user.window.central_widget.td_update_panel.isVisible()) == ("V", False)


def test_taxi_and_frozen_lake_maps_are_annotated(user):
    user.open("Taxi-v4")
    user.run_to_completion()
    user.press_key(Qt.Key_End, widget=user.view.passenger)
    scene = user.view.canvas.scene
    # The passenger is aboard and bound for Green, at the top right.
    assert [scene.get_cell_info(0, column).value for column in (3, 4)] == pytest.approx([-1 + 0.99 * 20, 20])
    assert "drop off" in scene.describe_cell(0, 4)
    assert not user.view.canvas.grab().isNull()
    user.open("FrozenLake-v1")
    cells = [user.view.canvas.scene.describe_cell(*cell) for cell in ((1, 1), (3, 3))]
    assert cells == ["State 5  ·  hole", "State 15  ·  goal"]


def test_state_map_is_computed_only_for_visible_slice(user):
    user.open(Run("Blackjack-v1", "q-learning", budget=1_500))
    user.run_to_completion()
    assert user.state.state_map is None
    user.select_tab("Maps")
    user.wait_until(lambda: user.state.state_map)
    hard = user.state.state_map
    assert hard.values[-2].mean() > 0 > np.nanmean(hard.values[9:13])  # 20 mostly wins; 13 to 16 lose
    user.press_key(Qt.Key_Up, widget=user.view.fixed_value_box)
    user.wait_until(lambda: user.state.state_map is not hard)
    assert np.isnan(user.state.state_map.values[:8]).all()  # with a usable ace, no sum is below 12
    user.press_key(Qt.Key_Down, widget=user.view.x_box)
    user.wait_until(lambda: user.state.state_map.values.shape == (10, 18))
    assert [sheet.title for sheet in user.view.chart.heatmaps] == ["Value", "Preferred action"]
    assert not user.view.grab().isNull()
    user.select_tab("Rollout")
    assert user.state.visualization_request is None


def test_elite_histogram_matches_generation(user):
    user.open(Run("CartPole-v1", "cem", budget=4_000))
    user.run_to_completion()
    panel, elites = user.get_panel("Elites"), user.state.snapshot.get_extra(EliteSelection)
    counts = [bars.opts["height"].sum() for bars in (panel.all_bars, panel.elite_bars)]
    assert counts == [len(elites.returns), elites.elite_mask.sum()]
    assert panel.threshold_line.value() == elites.returns[elites.elite_mask].min()
    user.session.confirm_discard = lambda on_confirmed, _: on_confirmed()
    user.select_algorithm("q-learning")
    assert not user.window.findChild(QDockWidget, "Elites").isVisible()


def test_default_algorithm_fits_world_and_probability_bars_sum_to_one(user):
    for world, algorithm in ("testbed", "thompson"), ("Blackjack-v1", "q-learning"), ("Acrobot-v1", "dqn"):
        user.open(world)
        assert user.state.resolved_config.spec.name == algorithm
    user.select_algorithm("a2c")
    assert sum(bar.end for bar in user.view.render_widget.bars) == pytest.approx(1)


def test_continuous_action_bar_starts_at_center(user):
    user.open("Pendulum-v1")
    user.wait_until(lambda: user.state.step_record)
    (bar,), torque = user.view.render_widget.bars, user.state.step_record.action[0]
    assert (bar.start, bar.end) == pytest.approx((0.5, 0.5 + torque / 4))
    assert not user.view.grab().isNull()


def test_saliency_highlights_only_salient_pixels():
    frames, saliency = np.full((4, 24, 24), 50, np.uint8), np.zeros((4, 24, 24))
    saliency[3, 6, 17] = 1e-4
    changed = overlay_saliency(frames, saliency) != overlay_saliency(frames, None)
    assert changed[3, 6, 17]
    assert not changed[:3].any()
    assert not changed[3, 12:].any()


def test_long_schedule_fits_its_field(user):
    user.window.resize(1366, 768)
    user.window.resizeDocks([user.get_panel("Settings").parent()], [290], Qt.Horizontal)
    user.open("CartPole-v1")
    user.select_algorithm("dqn")
    user.set_setting("learning_rate", "0.002 to 0.0002 over 150000")
    line = user.get_panel("Settings").fields["learning_rate"].widget
    assert line.text() == "0.002 to 0.0002 over 150,000"
    user.wait_until(lambda: line.cursorPositionAt(line.rect().topRight()) == len(line.text()))
    user.wait_until(lambda: line.visibleRegion().boundingRect().width() == line.width())


def test_preset_schedules_follow_budget_only_before_start(user):
    user.open("website")
    user.select_algorithm("epsilon-greedy")
    user.set_setting("budget", "2000")
    assert user.state.resolved_config.settings.epsilon.steps == 500
    user.click_button("Step")
    user.set_setting("budget", "8000")
    resolved = user.state.resolved_config
    assert (resolved.settings.epsilon.steps, resolved.pending_settings, user.state.progress.target_step) == (
        500,
        (),
        8_000,
    )
    user.click_button("Reset")
    assert user.state.resolved_config.settings.epsilon.steps == 2_000
    user.set_setting("epsilon", "1 to 0 over 77")
    user.set_setting("budget", "4000")
    assert user.state.resolved_config.settings.epsilon.steps == 77


def test_on_policy_metrics_name_their_reference(user):
    user.open("cliff")
    for algorithm, is_shown in ("sarsa", True), ("q-learning", False):
        user.select_algorithm(algorithm)
        user.click_button("Step")
        assert (
            "accounts for its own exploration" in user.window.central_widget.reference_label.text()
        ) == is_shown


def test_demo_status_names_agent_step(user, monkeypatch):
    monkeypatch.setattr("rlgui.algorithms.tabular.q_learning.QLearning.get_best_step", lambda _: 1)
    user.open("cliff")
    user.select_algorithm("q-learning")
    for text in "Step", "Step", "Demo":
        user.click_button(text)
    assert "the agent from step 1 of 2" in user.window.status_bar.label.text()


def test_resumed_dqn_refills_replay_buffer_and_reaches_target_step(user, tmp_path):
    rlgui.train("CartPole-v1", "dqn", budget=200, device="cpu").save(path := tmp_path / "run.safetensors")
    steps = rlgui.load_run(path).steps
    user.drop_file(path)
    user.click_button("Step")
    assert user.state.snapshot.steps == steps and user.state.progress.is_warming_up
    user.run_to_completion()
    assert user.state.snapshot.steps >= steps + 200 and not user.error_text
