import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLineEdit

from rlgui.gui.editors.graph_geometry import GraphGeometry
from rlgui.worlds.finite.world import MDP
from rlgui.worlds.graph import Graph, Transition

TRANSITIONS = (
    Transition("A", "stay", "A", 1, 1),
    Transition("A", "go", "B", 1, 0),
    Transition("B", "go", "C", 0.5, 8),
    Transition("B", "go", "A", 0.5, 0),
)
THREE_STATE_GRAPH = Graph(transitions=TRANSITIONS, discount=0.5)


def get_pixel(user, target):
    canvas = user.view.canvas
    return (
        target
        if isinstance(target, QPoint)
        else canvas.to_screen(canvas.graph_geometry.get_position(target)).toPoint()
    )


def click_canvas(user, target, modifier=Qt.NoModifier):
    user.qtbot.mouseClick(user.view.canvas, Qt.LeftButton, modifier, get_pixel(user, target))
    user.wait_until()


def drag_between(user, start, end):
    canvas, start, end = user.view.canvas, get_pixel(user, start), get_pixel(user, end)
    user.qtbot.mousePress(canvas, Qt.LeftButton, pos=start)
    for point in (start + end) / 2, end:
        user.qtbot.mouseMove(canvas, point)
    user.qtbot.mouseRelease(canvas, Qt.LeftButton, pos=end)
    user.wait_until()


def fill_inspector(user, **texts):
    for name, text in texts.items():
        user.type_into(user.view.inspector.fields[name], text)


def press_keys(user, *pressed):
    user.view.canvas.setFocus()
    for key in pressed:
        user.press_key(key, widget=user.view.canvas)


def get_displayed_values(user):
    return user.view.canvas.annotations.values


def draw_five_states(user):
    user.window.showNormal()
    user.window.resize(1366, 768)
    user.find_action("New graph").trigger()
    user.wait_until(lambda: user.view.canvas.width() > 500)
    size = user.view.canvas.size()
    positions = {"Home": (0.12, 0.5), "Road": (0.42, 0.2), "Rail": (0.42, 0.76), "Work": (0.78, 0.5)}
    for name, (x, y) in (positions | {"Jam": (0.72, 0.14)}).items():
        click_canvas(user, QPoint(int(x * size.width()), int(y * size.height())))
        fill_inspector(user, State=name)
    user.click_button("Arrow")
    for state, action, next_state, reward in [
        ("Home", "drive", "Road", "-1"),
        ("Home", "walk", "Rail", "-2"),
        ("Road", "go", "Work", "10"),
        ("Rail", "ride", "Work", "8"),
        ("Jam", "wait", "Work", "-5"),
    ]:
        drag_between(user, state, next_state)
        fill_inspector(user, Action=action, Reward=reward)
    drag_between(user, ("Road", "go"), "Jam")
    drag_between(user, ("Rail", "ride"), "Rail")
    fill_inspector(user, Probability="1/5")
    assert user.session.world.invalid_sums == {("Rail", "ride"): 0.7}
    user.click_button("Move")
    click_canvas(user, user.session.world.transitions.index(("Rail", "ride", "Work", 0.5, 8, False, 0)))
    fill_inspector(user, Probability="80%")


def test_drawn_graph_has_exact_values_after_save_and_reopen(user, tmp_path):
    draw_five_states(user)
    user.run_to_completion()
    rail, road = 0.8 * 8 / (1 - 0.2 * 0.9), 0.5 * 10 + 0.5 * 0.9 * -5
    expected = {"Home": -2 + 0.9 * rail, "Road": road, "Rail": rail, "Work": 0, "Jam": -5}
    assert get_displayed_values(user) == pytest.approx(expected, abs=1e-6)
    assert {pair for pair in user.view.canvas.annotations.greedy_pairs if pair[0] == "Home"} == {
        ("Home", "walk")
    }

    edited = user.session.world
    user.press_key(Qt.Key_S, Qt.ControlModifier)
    user.select_file(tmp_path / "commute.toml")
    user.open("tour")
    user.open(tmp_path / "commute.toml")
    assert (user.session.world.transitions, user.session.world.positions) == (
        edited.transitions,
        edited.positions,
    )
    user.run_to_completion()
    assert get_displayed_values(user) == pytest.approx(expected, abs=1e-6)


def test_node_drag_is_one_undo_step_without_restarting_run(user):
    user.open(THREE_STATE_GRAPH)
    user.run_to_completion()
    before, position = user.state.progress, user.view.canvas.graph_geometry.get_position("B")
    drag_between(user, "B", get_pixel(user, "B") + QPoint(30, 40))
    after = user.state.progress
    assert user.view.canvas.graph_geometry.get_position("B") != position
    assert (after.status, after.snapshot.steps) == ("converged", before.snapshot.steps)
    assert not user.state.is_running and not user.state.resolved_config.pending_settings
    user.press_key(Qt.Key_Z, Qt.ControlModifier)
    assert user.view.canvas.graph_geometry.get_position("B") == position and user.session.undo_stack.isClean()


@pytest.mark.parametrize("has_fixed_camera", [False, True])
@pytest.mark.parametrize("change", [QSize(-1, 0), QSize(-150, 0), QSize(0, -120)])
def test_resize_during_arrow_drag_keeps_target(user, change, has_fixed_camera):
    """A mouse press can open a panel, and a new snapshot can add the color bar."""
    user.open(THREE_STATE_GRAPH)
    user.click_button("Arrow")
    canvas = user.view.canvas
    if has_fixed_camera:
        drag_between(user, "B", "C")
    before, start, end = user.session.world.transitions, get_pixel(user, "C"), get_pixel(user, "A")
    user.qtbot.mousePress(canvas, Qt.LeftButton, pos=start)
    canvas.resize(canvas.size() + change)
    user.qtbot.mouseMove(canvas, end)
    assert (get_pixel(user, "C"), get_pixel(user, "A")) == (start, end)
    user.qtbot.mouseRelease(canvas, Qt.LeftButton, pos=end)
    assert user.session.world.transitions == (*before, Transition("C", "a1", "A", 1, 0))
    assert all(canvas.rect().contains(get_pixel(user, name)) for name in "ABC")


def test_click_keeps_auto_fit_enabled(user):
    user.open(THREE_STATE_GRAPH)
    canvas = user.view.canvas
    canvas.setFixedSize(700, 150)
    user.qtbot.mouseClick(canvas, Qt.LeftButton, pos=get_pixel(user, "A"))
    user.wait_until()
    small_distance = (get_pixel(user, "A") - get_pixel(user, "C")).manhattanLength()
    canvas.setFixedSize(700, 600)
    assert (get_pixel(user, "A") - get_pixel(user, "C")).manhattanLength() > 1.1 * small_distance


def test_keyboard_edits_graph(user):
    user.open(Graph.blank())
    press_keys(
        user, Qt.Key_Space, Qt.Key_Space, Qt.Key_3, Qt.Key_PageUp, Qt.Key_Space, Qt.Key_Right, Qt.Key_Space
    )
    press_keys(user, Qt.Key_Return)
    assert user.view.inspector.fields["Probability"].hasFocus()
    fill_inspector(user, Reward="3")
    assert user.view.canvas.hasFocus()
    assert user.session.world.transitions == (Transition("A", "a1", "B", 1, 3),)
    press_keys(user, Qt.Key_Delete)
    assert (user.session.world.transitions, user.session.world.state_names) == ((), ("A", "B"))


def test_pasted_rows_flag_invalid_probability_sum(user):
    user.open(Graph.blank())
    table = user.view.table
    QGuiApplication.clipboard().setText("007\tgo\tCafé\t0,5\t4\r\n007\tgo\tNA\t0,3\t0\r\n")
    user.press_key(Qt.Key_V, Qt.ControlModifier, table)
    assert table.table_model.index(1, 7).data() == "⚠ 0.8"
    assert user.view.canvas.annotations.format_action_label(("007", "go")) == "go  Σ = 0.8"

    table.setFocus()
    table.setCurrentIndex(table.table_model.index(1, 3))
    user.press_key(Qt.Key_Return, widget=table)
    user.type_into(table.findChild(QLineEdit), "1/2")
    user.wait_until(lambda: table.table_model.index(1, 7).data() == "1")
    user.run_to_completion()
    assert get_displayed_values(user) == pytest.approx({"007": 2, "Café": 0, "NA": 0})

    table.selectAll()
    before = user.session.world.transitions
    for key in Qt.Key_C, Qt.Key_Delete, Qt.Key_V:
        user.press_key(key, Qt.NoModifier if key == Qt.Key_Delete else Qt.ControlModifier, table)
    assert user.session.world.transitions == before


def test_invalid_inspector_input_is_rejected(user):
    user.open(THREE_STATE_GRAPH)
    click_canvas(user, "B")
    assert user.session.selected_state == 1
    fill_inspector(user, State="A")
    assert "already a state named 'A'" in user.error_text
    click_canvas(user, 2)
    fill_inspector(user, Probability="1.5")
    assert "from 0 to 1" in user.error_text
    assert user.session.undo_stack.isClean()


def test_painted_policy_is_evaluated(user):
    user.open(THREE_STATE_GRAPH)
    user.session.set_option("algorithm", "policy-evaluation")
    user.click_button("Policy")
    click_canvas(user, ("A", "stay"))
    user.run_to_completion()
    assert get_displayed_values(user)["A"] == pytest.approx(2, abs=1e-6)
    fill_inspector(user, Policy="25%")
    user.wait_until(lambda: not user.state.is_running)
    a, b = np.linalg.solve([[1 - 0.125, -0.375], [-0.25, 1]], [0.25, 4])
    assert get_displayed_values(user) == pytest.approx({"A": a, "B": b, "C": 0}, abs=1e-6)


def test_advantage_layer_annotates_pairs(user):
    user.open(THREE_STATE_GRAPH)
    user.run_to_completion()
    user.session.set_layer("advantage")
    expected = {("A", "stay"): 1 + 8 / 7 - 16 / 7, ("A", "go"): 0, ("B", "go"): 0}
    assert user.view.canvas.annotations.pair_values == pytest.approx(expected, abs=1e-5)


def test_demo_shows_agent_state_and_next_action(user):
    user.open(THREE_STATE_GRAPH)
    user.run_to_completion()
    user.press_key(Qt.Key_F8)
    user.wait_until(lambda: user.view.canvas.agent == ("B", ("B", "go")))


def test_read_only_mdp_converts_to_editable_graph(user):
    user.open(MDP.from_dict({"x": {"go": [(1.0, "y", 2.0)]}, "y": {}}, 0.9))
    click_canvas(user, "y")
    press_keys(user, Qt.Key_Delete)
    assert "Edit a copy" in user.error_text
    user.click_button("Edit a copy")
    assert user.session.world.transitions == (Transition("x", "go", "y", 1, 2),)


def test_unnormalized_table_row_survives_save_and_reopen(user, tmp_path):
    user.open(THREE_STATE_GRAPH)
    table = user.view.table
    for column, name in enumerate(["C", "rest", "D"]):
        table.setFocus()
        table.setCurrentIndex(table.table_model.index(4, column))
        user.press_key(Qt.Key_Return, widget=table)
        user.type_into(table.focusWidget(), name)
        user.wait_until(lambda: table.state() != table.State.EditingState)
    table.setCurrentIndex(table.table_model.index(4, 5))
    user.press_key(Qt.Key_Space, widget=table)
    QGuiApplication.clipboard().setText("0,25\t-3\n")
    table.setCurrentIndex(table.table_model.index(4, 3))
    user.press_key(Qt.Key_V, Qt.ControlModifier, table)
    user.press_key(Qt.Key_S, Qt.ControlModifier)
    user.select_file(tmp_path / "half.toml")
    user.open(tmp_path / "half.toml")
    assert user.session.world.transitions == (*TRANSITIONS, Transition("C", "rest", "D", 0.25, -3, True))

    click_canvas(user, ("C", "rest"))
    user.qtbot.mouseClick(user.view.inspector.normalize_button, Qt.LeftButton)
    user.wait_until()
    user.run_to_completion()
    assert get_displayed_values(user)["C"] == pytest.approx(-3)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(*map(st.sampled_from, ("ABC", "wxyz", "ABC"))), min_size=1, max_size=12),
    st.lists(st.sampled_from([0.0, 20.0, 300.0]), min_size=3, max_size=3),
)
def test_geometry_is_finite_for_coincident_states(rows, xs):
    positions = {name: (x, 0.0) for name, x in zip("ABC", xs, strict=True)}
    graph = Graph(transitions=tuple(Transition(*row, 0.5, 1) for row in rows), positions=positions)
    geometry = GraphGeometry(
        graph, lambda text: 8 * len(text), {pair: pair[1] for pair in graph.probability_sums}, None
    )
    assert len(geometry.elements) == len(graph.state_names) + len(graph.probability_sums) + len(rows)
    assert np.isfinite([*map(geometry.get_position, geometry.elements), *geometry.compute_bounds()]).all()


def test_paste_reaches_graph_unless_text_field_has_focus(user):
    user.find_action("New graph").trigger()
    user.wait_until()
    search, worlds = user.get_panel("Library").search, user.get_panel("Library").worlds
    QGuiApplication.clipboard().setText("A\tgo\tB\t1\t2")
    for focused in search, worlds:
        focused.setFocus()
        user.press_key(Qt.Key_V, Qt.ControlModifier, focused)
    assert search.text().startswith("A")
    assert user.session.world.transitions == (Transition("A", "go", "B", 1, 2),)


def test_dense_graph_is_fully_laid_out_after_drag(user):
    rows = [Transition(f"s{i}", "on", f"s{(i + d) % 24}", 0.25) for i in range(24) for d in (1, 2, 3, 4)]
    user.open(Graph(transitions=tuple(rows)))
    canvas = user.view.canvas
    before, press_point = (
        canvas.graph_geometry,
        canvas.to_screen(canvas.graph_geometry.states["s1"]).toPoint(),
    )
    user.qtbot.mousePress(canvas, Qt.LeftButton, pos=press_point)
    user.qtbot.mouseMove(canvas, press_point + QPoint(30, 20))
    during = canvas.graph_geometry
    assert during.states["s1"] != before.states["s1"]
    for row, arrow in zip(rows, during.arrows, strict=True):
        assert arrow[0] == during.dots[row.pair]
        assert abs(arrow[-1] - during.states[row.next_state]) == pytest.approx(during.radius + 1, abs=1)
    user.qtbot.mouseRelease(canvas, Qt.LeftButton, pos=press_point + QPoint(30, 20))
    expected = GraphGeometry(user.session.world, len, dict.fromkeys(during.dots, ""), None)
    assert canvas.graph_geometry.dots == expected.dots
