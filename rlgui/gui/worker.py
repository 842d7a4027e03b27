"""The thread that runs the session's command loop. The window polls it; it never emits signals."""

from PySide6.QtCore import QThread

from rlgui.session.commands import CommandLoop


class WorkerThread(QThread):
    def __init__(self, loop: CommandLoop) -> None:
        super().__init__()
        self._loop = loop
        self.setStackSize(16 << 20)  # macOS gives threads too little for LLVM and torch

    def run(self) -> None:
        self._loop.run()
