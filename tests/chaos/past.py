"""The part of the audit that is about a transcript's past: what agents read of it, and its forks and imports."""

from tests.chaos.clients import IMPORTED


def changes(audit):
    """The rewinds, regenerations and replacing submits that returned."""
    replacing = [call for call in audit.returned("submit") if "replacing" in call.args]
    return audit.returned("rewind") + audit.returned("regenerate") + replacing


def wrong_histories(audit):
    """A history is the transcript up to the reader's last entry, without what had been superseded by then."""
    started = {note["run"]: note["place"] for note in audit.notes["started"]}
    recorded, changed = {note["text"] for note in audit.notes["recorded"]}, changes(audit)
    for session, entries in audit.stored.transcripts.items():
        by_id = {entry.id: entry for entry in entries}
        # Input that an agent missed moves to the end, so only the other entries have a fixed place.
        fixed = [entry for entry in entries if entry.role != "user"]
        places = {key: place for place, entry in enumerate(fixed) for key in (entry.id, entry.text)}
        vouched = recorded & places.keys()  # a record that is gone is a breach of another promise
        for note in (each for each in audit.notes["read"] if each["session"] == session and each["then"] in vouched):
            read = [places[id] for id in note["ids"] if id in places and by_id[id].role != "user"]
            lasting = [at for at in range(min(read), places[note["then"]]) if not fixed[at].superseded] if read else []
            if read != sorted(set(read)) or not set(lasting) <= set(read) or not set(note["ids"]) <= by_id.keys():
                yield f"run {note['run']} read another history than the transcript"
            for call in (each for each in changed if each.session == session and each.ended < started[note["run"]]):
                if any(_supersedes(call, by_id[id]) for id in note["ids"] if id in by_id):
                    yield f"run {note['run']} read what {call.method} had superseded"


def _supersedes(call, entry):
    if call.method == "regenerate":
        return entry.turn_id == call.args["turn_id"] and entry.role != "user"
    return entry.id == call.args.get("entry_id", call.args.get("replacing"))


def wrong_copies(audit):
    """A fork or an import is whole or absent, is there if it returned, and is gone after a prune."""
    copies, prunes = audit.stored.copies, audit.calls["prune"]
    for call in audit.calls["fork"] + audit.calls["import_transcript"]:
        id = call.args.get("new_id", call.session)
        if id not in copies:
            if call.returned and not any(prune.ended is None or prune.ended > call.began for prune in prunes):
                yield f"{id} is gone"
        elif not (call.returned or call.in_doubt):
            yield f"{id} was made by a refused call"
        elif call.returned and any(prune.returned and prune.began > call.ended for prune in prunes):
            yield f"{id} outlived a prune"
        elif not _is_whole(copies[id], call, audit.stored.transcripts):
            yield f"{id} is not whole"


def _is_whole(copy, call, transcripts):
    texts = [entry.text for entry in copy]
    if call.method == "import_transcript":
        return texts == [entry["text"] for entry in IMPORTED]
    source = transcripts[call.session]
    cut = next((entry for entry in source if entry.id == call.args["before"]), None)
    # A user entry may have moved since, so nothing says where the fork was cut.
    earlier = source[: source.index(cut)] if cut and cut.role != "user" else []
    owed = [entry.text for entry in earlier if entry.role != "user" and not entry.superseded]
    rest = iter(texts)
    return all(text in rest for text in owed)
