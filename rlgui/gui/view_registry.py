"""The views of the central widget. To add a view, write its module and list its class here.

Every view that supports the current session state gets a tab, in this order; the first is selected.
"""

from rlgui.gui.editors.bandit_view import BanditView
from rlgui.gui.editors.graph_editor import GraphEditor
from rlgui.gui.editors.grid_editor import GridEditor
from rlgui.gui.views.frame_stack_view import FrameStackView
from rlgui.gui.views.heatmap import HeatmapView
from rlgui.gui.views.rollout_view import RolloutView
from rlgui.gui.views.side_by_side_view import SideBySideView
from rlgui.gui.views.state_map_view import StateMapView
from rlgui.gui.views.taxi import TaxiView
from rlgui.gui.views.value_table import ValueTable
from rlgui.gui.views.view import View

VIEWS: list[type[View]] = [
    SideBySideView,
    GridEditor,
    GraphEditor,
    BanditView,
    HeatmapView,
    TaxiView,
    RolloutView,
    StateMapView,
    FrameStackView,
    ValueTable,
]
