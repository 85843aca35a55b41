"""`@file` references: how the text in a composer becomes a draft."""

import glob
import mimetypes
import os
import re
from pathlib import Path

from turnkeeper import Attachment, Draft
from turnkeeper.console.wording import inert

# `@notes.md` or `@"my notes.md"`, but not an e-mail address, and without the punctuation of the sentence.
_REFERENCE = re.compile(r"""(?<![^\s(])@(?:"([^"\n]+)"|(\S*[^\s.,;:!?)'"]))""")
_BEING_TYPED = re.compile(r"(?<![^\s(])@(\S+)$")


def compose(text: str, restored: Draft) -> Draft:
    """The draft for `text`, in a composer that was last filled with `restored`.

    Unchanged text gives that very draft. After a change, an attachment stays unless its reference was deleted.
    """
    if text == inert(restored.text):
        return restored
    names = _names(text)
    deleted = set(_names(restored.text)).difference(names)
    kept = [each for each in restored.attachments if each.name not in deleted]
    known = {each.name for each in kept}
    added = [_attachment(name) for name in names if name not in known and os.path.isfile(os.path.expanduser(name))]
    return Draft(text, (*kept, *added), restored.metadata)


def completion(before_cursor: str) -> str:
    """The rest of the path that is being typed after an `@`, as far as all the candidates agree."""
    if (found := _BEING_TYPED.search(before_cursor)) is None:
        return ""
    typed = os.path.expanduser(found[1])
    paths = [path + "/" * os.path.isdir(path) for path in glob.glob(f"{glob.escape(typed)}*")]
    rest = os.path.commonprefix(paths)[len(typed) :]  # noqa: RUF071 (by characters is what a completion wants)
    return rest if rest == inert(rest) and not re.search(r"\s", rest) else ""


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(quoted or bare for quoted, bare in _REFERENCE.findall(text)))


def _attachment(name: str) -> Attachment:
    path = Path(os.path.abspath(os.path.expanduser(name)))
    return Attachment(path.as_uri(), name, mimetypes.guess_type(path)[0])
