"""Values and greedy actions of a read-only world with a grid layout, such as FrozenLake."""

from PySide6.QtWidgets import QVBoxLayout

from rlgui.gui.layers import get_mdp
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.grid_annotations import GridAnnotations
from rlgui.gui.views.grid_canvas import GridCanvas
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import fill_layout
from rlgui.session.state import SessionState
from rlgui.worlds.base import World


class HeatmapView(View):
    title = "Heatmap"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self.canvas = GridCanvas(session, theme, "Click a state to inspect it. Scroll to zoom.")
        self.canvas.pressed.connect(self.canvas.select_cell)
        fill_layout(QVBoxLayout(self), self.canvas, margins=(0, 4, 0, 0))

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        mdp = get_mdp(session_state.snapshot)
        return bool(mdp and mdp.layout) and not world.is_editable

    def refresh(self, world: World, session_state: SessionState) -> None:
        self.canvas.display(None, session_state, annotations=GridAnnotations(world.metadata.landmarks))
