import threading

import networkx as nx

from rlgui.worlds.graph import Graph, Transition, layout


def test_initial_layout_runs_on_worker_thread(user, monkeypatch):
    is_gui_thread, create_graph = [], nx.empty_graph

    def record_thread(state_count):
        is_gui_thread.append(threading.current_thread() is threading.main_thread())
        return create_graph(state_count)

    monkeypatch.setattr(nx, "empty_graph", record_thread)
    layout._compute_layout.cache_clear()
    user.open(Graph(transitions=(Transition("A", "go", "B", 1.0), Transition("B", "go", "C", 1.0))))
    assert (is_gui_thread, set(user.view.canvas.graph_geometry.states)) == ([False], {"A", "B", "C"})
