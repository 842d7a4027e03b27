"""Shows the frame stack that a network observes, with a saliency overlay."""

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent

from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.colormap import pack_rgb, to_qimage
from rlgui.gui.views.view import View
from rlgui.runs.episode_runner import StepRecord
from rlgui.session.state import SessionState, VisualizationRequest
from rlgui.worlds.base import World

_SALIENCY_COLOR = np.array([255, 150, 0], np.float32)
_GAP, _LINE_HEIGHT = 12, 22
_SALIENCY_CAPTION = "Orange is saliency: the pixels with the most influence on the selected action."


def overlay_saliency(frames: np.ndarray, saliency: np.ndarray | None) -> np.ndarray:
    """Return grayscale `frames` as 0xAARRGGBB pixels, tinted by `saliency` normalized over the stack."""
    colors = np.repeat(frames[..., None].astype(np.float32), 3, axis=-1)
    if saliency is not None and saliency.any():
        from scipy import ndimage  # imported lazily to keep start-up fast

        # Raw gradients are noisy; blurring shows the objects on which they concentrate.
        blurred = ndimage.gaussian_filter(saliency.astype(np.float32), (0, 1.2, 1.2))
        colors += 0.85 * (blurred[..., None] / blurred.max()) ** 2 * (_SALIENCY_COLOR - colors)
    return pack_rgb(colors)


class FrameStackView(View):
    title = "Observation"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self.step_record: StepRecord | None = None
        self.setAccessibleName("Observed frame stack")
        self.setAccessibleDescription(_SALIENCY_CAPTION)
        self.setMinimumSize(400, 260)

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        return (
            world.frame_stack > 0
            and session_state.progress is not None
            and not (session_state.secondary_player and session_state.secondary_player.is_alone)
        )

    @property
    def visualization_request(self) -> VisualizationRequest:
        return "saliency"

    def refresh(self, world: World, session_state: SessionState) -> None:
        if session_state.step_record is not self.step_record:
            self.step_record = session_state.step_record
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if (record := self.step_record) is None:
            return
        *older, newest = map(to_qimage, overlay_saliency(record.observation, record.saliency))
        line_height = _LINE_HEIGHT * self.theme.scale
        count, area = len(older), QRectF(self.rect()).adjusted(0, 6 + line_height, 0, -2 * line_height)
        large_size = min(area.height(), (area.width() - _GAP) * count / (count + 1))
        small_size = (large_size - (count - 1) * line_height) / count
        left = area.center().x() - (large_size + small_size + _GAP) / 2
        boxes = [
            QRectF(left, area.top() + index * (small_size + line_height), small_size, small_size)
            for index in range(count)
        ]
        boxes.append(QRectF(left + small_size + _GAP, area.top(), large_size, large_size))
        titles = [f"{age} step{'s' * (age > 1)} ago" for age in range(count, 0, -1)]
        titles.append(f"Now, at {newest.width()}×{newest.height()} pixels")
        with QPainter(self) as painter:
            painter.setPen(self.theme["muted"])
            for image, box, title in zip([*older, newest], boxes, titles, strict=True):
                painter.drawImage(box, image)
                painter.drawText(box.adjusted(0, 3 - line_height, 0, 0), title)
            if record.saliency is not None:
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignBottom | Qt.TextFlag.TextWordWrap, _SALIENCY_CAPTION
                )
