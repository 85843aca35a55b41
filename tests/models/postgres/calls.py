import contextlib
import uuid

from tests.support.waiting import PATIENCE, eventually
from turnkeeper import OutcomeUnknown, Unavailable


def answered(chat, text):
    """Submit `text`, again if the store is away for too long, and return the reply."""

    def submitted():
        with contextlib.suppress(OutcomeUnknown, Unavailable):
            return chat.submit(text, id=uuid.uuid5(uuid.NAMESPACE_OID, text).hex)

    return chat.wait(eventually(submitted, timeout=2 * PATIENCE).id, PATIENCE).reply
