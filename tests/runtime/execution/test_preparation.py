from types import SimpleNamespace

import pytest

from runtime.execution.preparation import prepare
from runtime.secrets import Secrets
from runtime.store.tables import Call


async def test_only_a_missing_secret_is_reported_as_one():
    async def settled():
        pass

    app = SimpleNamespace(
        settled=settled,
        tools_in=lambda channel, undoing: {"buggy": SimpleNamespace(parse=lambda args: {}["typo"])},
        workspaces=SimpleNamespace(of=lambda channel: None),
        secrets=Secrets({}),
    )
    args, seals = Secrets({"token": "hunter2hunter2"}).seal('{"key": "hunter2hunter2"}')
    refusal = await prepare(app, "slack:C1", Call(tool="buggy", args=args, seals=seals))
    assert "no longer in the config" in str(refusal)
    with pytest.raises(KeyError, match="typo"):
        await prepare(app, "slack:C1", Call(tool="buggy", args="{}", seals=[]))
