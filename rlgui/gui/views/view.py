"""The base class of views."""

from typing import ClassVar

from PySide6.QtWidgets import QWidget

from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.session.state import SessionState, VisualizationRequest
from rlgui.worlds.base import World


class View(QWidget):
    """A tab of the central widget. It is created on first use and refreshed only while it is selected."""

    title: ClassVar[str]

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self.session, self.theme = session, theme

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        """Return whether the view applies. It is called on every state change, so it must be cheap.

        Decide by the capabilities of `world` and the contents of `session_state`, not by algorithm name.
        """
        raise NotImplementedError

    @property
    def visualization_request(self) -> VisualizationRequest:
        """The extra data that the worker computes while this view is selected."""
        return None

    def refresh(self, world: World, session_state: SessionState) -> None:
        """Show `session_state`. It is called on every state change, so repaint only for new objects."""
        raise NotImplementedError
