"""The line of keys at the bottom."""

from textual.binding import Binding
from textual.widgets import Footer


class SteadyFooter(Footer):
    """Textual's own makes its keys anew at each change of focus, even the same ones, and loses a click meanwhile."""

    _keys: tuple[tuple[Binding, bool], ...] = ()

    async def recompose(self) -> None:
        if not self.is_attached:
            return
        keys = tuple((each.binding, each.enabled) for each in self.screen.active_bindings.values() if each.binding.show)
        if keys != self._keys or not self.children:
            self._keys = keys
            await super().recompose()
