"""The names that the config and the records give to channels and people."""

from collections.abc import Collection

from pydantic import BaseModel, Field
from sqlmodel import col, select

from runtime.protocol import Place, Sender
from runtime.service.base import reading
from runtime.service.console.audited_people import first_identity
from runtime.service.console.base import ConsoleService
from runtime.store.tables import Conversation, Turn
from runtime.store.transactions import Tx, param
from runtime.util.text import describe_approvers

_A_THREAD = select(Conversation.id).filter_by(channel=param("channel")).limit(20)
_A_TURN = select(Turn).where(col(Turn.conversation_id).in_(_A_THREAD), Turn.asks_about == 0).limit(1)
_LATEST_TURN_BY = (
    select(Turn).filter_by(person=param("person")).order_by(col(Turn.created_at).desc()).limit(1)
)


class Names(BaseModel):
    channels: dict[str, str] = {}
    people: dict[str, str] = {}


class Named(BaseModel):
    """An answer that mentions channels or people by id."""

    names: Names = Field(default_factory=Names, description="The names of the ids in this answer, if known")


class NamesService(ConsoleService):
    @reading
    def names(self, tx: Tx, channels: Collection[str], people: Collection[str]) -> Names:
        """Return the names that are known without asking a platform."""
        return Names(
            channels={each: name for each in channels if (name := _channel_name(tx, each))},
            people={each: name for each in people if (name := _person_name(tx, each))},
        )


def _channel_name(tx: Tx, channel: str) -> str | None:
    if label := tx.app.settings.channel(channel).label:
        return label
    if Place(channel).host == "web":
        owner = channel.removeprefix("web:")
        return f"{_person_name(tx, owner) or (first_identity(tx, owner) or {}).get('name', owner)}'s console"
    if (turn := tx.first(_A_TURN, channel=channel)) and turn.direct:
        return f"{turn.sender.name}'s direct chat"
    return "A direct chat" if channel.startswith("slack:D") else None  # Slack gives these no name.


def _person_name(tx: Tx, account: str) -> str | None:
    """`account` may also be a name under [people]. A person's web account is `web:` and either of those."""
    if account.endswith(":*"):
        return describe_approvers([account], requester="")
    person = tx.app.access.person(Sender(account.removeprefix("web:"), ""))
    if (turn := tx.first(_LATEST_TURN_BY, person=person)) and turn.sender.name != person:
        return turn.sender.name
    return person if person in tx.app.settings.people else None
