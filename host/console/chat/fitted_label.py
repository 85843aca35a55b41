"""A label for text that changes often."""

from textual.content import Content
from textual.widgets import Label


class FittedLabel(Label):
    """One line, as wide as its text. With `width: auto`, a change during a layout can leave Textual the old width."""

    def show(self, content: Content) -> None:
        if not (isinstance(self.content, Content) and content.is_same(self.content)):
            self.update(content)
            self.styles.width = content.cell_length
