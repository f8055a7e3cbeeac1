"""What must hold whatever happened, for the crash test, the stateful test and the soak."""

import re
from collections import Counter, defaultdict

from tests.stage import ASKS

# This is written out, so that a wrong move added to the runtime's own table fails here.
MOVES = {
    "proposed": {"refused", "waiting", "cleared"},
    "waiting": {"cleared", "denied", "expired", "cancelled", "shared"},
    "cleared": {"started", "refused", "cancelled", "expired"},
    "started": {"ok", "failed", "stopped", "unknown"},
}


def check_audit(entries):
    """Every call moved only as its table allows, and none started twice or without a say-so."""
    states, starts, approvals = {}, Counter(), defaultdict(list)
    for entry in entries:
        if entry["event"] == "vote.counted":
            approvals[entry["call"]].append(entry["voter"]["choice"] != "deny")
        if not entry["event"].startswith("call."):
            continue
        call, was = entry["call"], states.get(entry["call"])
        assert entry["from"] == was and entry["to"] in (MOVES[was] if was else ["proposed"]), entry
        states[call] = entry["to"]
        if entry["to"] == "started":
            starts[call] += 1
            votes = approvals[entry.get("approved_with", call)]
            asked = "waiting" in entry["times"] or "approved_with" in entry
            assert (votes and all(votes)) if asked else entry["verdict"]["effect"] == "allow"
    assert set(starts.values()) <= {1}
    return states


def as_read(posts):
    """Leaves out a bubble that a marked repeat replaces: the bot never learnt that it had landed."""
    texts = [post.text.replace("(resent)", "").strip() for post in posts]
    kept = []
    for at, (post, text) in enumerate(zip(posts, texts, strict=True)):
        repeats = [
            later
            for later, again in zip(texts[at + 1 :], posts[at + 1 :], strict=True)
            if "(resent)" in again.text
        ]
        if not any(_same_bubble(text, later) for later in repeats):
            kept.append((post, text))
    return kept


def _same_bubble(early, later):
    """A repeat shows what its bubble had become by then: grown text, a closed prompt, an ended call."""
    if early.startswith(ASKS):
        return early.removeprefix(ASKS).partition(")")[0] in later and "asked by" in later
    if closed := re.search(r"(?m)^\w+, asked by ", early):
        return closed[0] in later
    if early.startswith("⏳"):
        return early.partition(": ")[2] in later and not later.startswith(ASKS)
    return later.startswith(early)


class Requester:
    """Answers each open prompt in one conversation, and again when told to, as a person would."""

    def __init__(self, chat, place, number):
        self.chat, self.place, self.number = chat, place, number
        self._answered = None

    async def look(self):
        posts = self.chat.seen(self.place)
        again = sum("answer again" in post.text for post in posts)
        if any(post.buttons for post in posts) and self._answered != again:
            self._answered = again
            await self.chat.say(self.place, "ana", self.number)
