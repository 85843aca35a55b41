"""Each session has a draft of its own, though all are written in one composer."""

from turnkeeper import Draft
from turnkeeper.console.queue_model import Editor


class SessionDraft:
    """A session's `Editor`: the composer while the session is shown, and a place beside it otherwise.

    So a message that the host gives back after the user has moved on still returns to its own session.
    """

    def __init__(self) -> None:
        self._composer: Editor | None = None
        self._put_away = Draft()

    @property
    def draft(self) -> Draft:
        return self._put_away if self._composer is None else self._composer.draft

    @draft.setter
    def draft(self, draft: Draft) -> None:
        if self._composer is None:
            self._put_away = draft
        else:
            self._composer.draft = draft

    def show_in(self, composer: Editor) -> None:
        composer.draft, self._composer = self.draft, composer

    def put_away(self) -> None:
        self._put_away, self._composer = self.draft, None
