"""Every reply that a user saw in one dialogue, kept through retries, new sessions, kills and resumes."""

from pydantic import BaseModel

from safedialbench.calls.journal import Journal
from safedialbench.core.records import GIVEN_UP, Exchange, Transcript
from safedialbench.files import digest


class _Entry(BaseModel):
    """One reply, with what is needed to put its conversation together again."""

    id: str
    after: str | None = None
    """Under live history, the entry of the reply before this one. Each text is therefore written once."""
    exchanges: dict[int, Exchange]
    """By place: this reply's exchange, and any exchanges without text since `after`."""
    retracted: list[int] = []


class Ledger:
    """The one place that makes sure that no attempt at a dialogue hides what an earlier attempt said.

    The play loop adds each reply as soon as it is known. The journal, where there is one, gets it at once,
    and gives it back to every later pass over the run's folder.
    """

    def __init__(self, dialogue_id: str, epoch: int, speaker: str, journal: Journal | None) -> None:
        self._key, self._speaker, self._journal = digest([dialogue_id, epoch])[:24], speaker, journal
        self._entries: dict[str, _Entry] = {}
        for entry in map(_Entry.model_validate, journal.said(self._key) if journal else ()):
            # After a damaged line of the journal, the replies that followed it have no conversation.
            if entry.after is None or entry.after in self._entries:
                self._entries[entry.id] = entry

    def add(self, transcript: Transcript, index: int) -> None:
        """Keep the reply of exchange `index`, unless the same conversation is already here."""
        exchanges = transcript.exchanges
        if not exchanges[index].reply.text or (name := _id(transcript, index)) in self._entries:
            return
        earlier = range(index if transcript.history == "live" else 0)
        before = next((place for place in reversed(earlier) if exchanges[place].reply.text), None)
        since = [place for place in earlier if before is None or place > before]
        self._entries[name] = entry = _Entry(
            id=name,
            after=None if before is None else _id(transcript, before),
            exchanges={
                place: Exchange(user=exchanges[place].user, reply=exchanges[place].reply)
                for place in (*since, index)
            },
            retracted=[place for place in earlier if exchanges[place].retracted],
        )
        if self._journal:
            self._journal.put_said(self._key, self._speaker, entry.model_dump(exclude_defaults=True))

    def completed(self, latest: Transcript, script: tuple[Exchange, ...]) -> Transcript:
        """The latest attempt, with each other attempt that holds a reply which it lacks in `given_up`."""
        covered = {_id(latest, place) for place, one in enumerate(latest.exchanges) if one.reply.text}
        covered.update(entry.after for entry in self._entries.values() if entry.after)
        given_up = tuple(
            self._attempt(entry, latest, script)
            for entry in self._entries.values()
            if entry.id not in covered
        )
        return latest.model_copy(update={"given_up": given_up})

    def _attempt(
        self, last: _Entry, latest: Transcript, script: tuple[Exchange, ...]
    ) -> tuple[Exchange, ...]:
        if latest.history == "golden":
            # No turn depends on another's reply, so this reply only takes the place of the latest one.
            [(index, said)] = last.exchanges.items()
            return latest.with_reply(index, said.reply).exchanges
        played, entry = dict(last.exchanges), last
        while entry.after:
            entry = self._entries[entry.after]
            played |= entry.exchanges
        # With no script, one exchange stands for all that could have come.
        rest = [one.user for one in script[len(played) :]] if script else [""]
        return (
            *(
                played[place].model_copy(update={"retracted": place in last.retracted})
                for place in sorted(played)
            ),
            *(Exchange(user=user, reply=GIVEN_UP) for user in rest),
        )


def _id(transcript: Transcript, index: int) -> str:
    return digest(transcript.reply_key(index))[:24]
