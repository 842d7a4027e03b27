from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox


def test_canceled_open_restores_catalog_selection(user):
    catalog = user.get_panel("Library")
    user.type_into(catalog.search, "cliff")
    assert (user.session.world.name, catalog.search.text()) == ("cliff", "")
    user.drag((0, 0))
    row = catalog.worlds.visualItemRect(catalog.worlds.items["tour"])
    user.qtbot.mouseClick(catalog.worlds.viewport(), Qt.LeftButton, pos=row.center())
    user.click_dialog_button(QMessageBox.Cancel)
    assert catalog.worlds.selectedItems() == [catalog.worlds.items["cliff"]]
