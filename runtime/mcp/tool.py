"""Presents one of a server's tools to the runtime as a `Tool`."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from fnmatch import fnmatchcase
from typing import Any

from runtime.audit import chain
from runtime.mcp import names
from runtime.mcp.call import Call
from runtime.mcp.connection import Failed, Lost
from runtime.mcp.schemas import Checker, Unusable, portable
from runtime.mcp.text import as_json, brief, result_text
from runtime.model.contract import ToolSpec
from runtime.policy.contract import Risk, Subject
from runtime.secrets import Secrets
from runtime.settings import McpSettings
from runtime.tools.contract import Args, BadCall, Live, Preview, Result, Workspace
from runtime.tools.credentials.files import named_in
from runtime.tools.process.output import Output
from runtime.tools.waiting import in_thread
from runtime.util.durations import format_duration

Send = Callable[["McpTool", Args, Call], Awaitable[Mapping[str, Any]]]

_MISSED = (
    "[During this call the server asked a question. It was declined unseen, because it may have been meant "
    "for another call.]\n"
)


class McpTool:
    main = ""
    remote = True

    def __init__(
        self, server: str, settings: McpSettings, listed: Mapping[str, Any], secrets: Secrets, send: Send
    ) -> None:
        """Raises `Unusable`."""
        self._server, self._timeout, self._secrets, self._send = server, settings.timeout, secrets, send
        self._settings = settings
        self.own_name, self.own_schema = listed.get("name"), listed.get("inputSchema", {})
        if not isinstance(self.own_name, str) or not isinstance(self.own_schema, dict):
            raise Unusable("its name is not a string, or its schema is not an object")
        if (listed.get("execution") or {}).get("taskSupport") == "required":
            raise Unusable("it runs only as an MCP task")
        self._checker = Checker(self.own_schema)
        schema = portable(self.own_schema, secrets)
        self._own_keys: dict[str, str] = {names.argument_name(key): key for key in schema["properties"]}
        schema["properties"] = {names.argument_name(k): v for k, v in schema["properties"].items()}
        schema["required"] = [names.argument_name(key) for key in schema["required"]]
        as_json(schema).encode()  # This raises on a lone surrogate, which would fail every model request.
        about = brief(str(listed.get("description") or listed.get("title") or self.own_name), secrets, 1_024)
        self.spec = ToolSpec(names.tool_name(server, self.own_name), about, schema)
        self._read_only_hint = (listed.get("annotations") or {}).get("readOnlyHint") is True
        hinted = settings.trust_hints and self._read_only_hint
        reads = hinted or any(fnmatchcase(self.own_name, glob) for glob in settings.read)
        self.risk: Risk = "read" if reads else "write"

    def parse(self, args: str) -> Args:
        try:
            # Some providers send no text at all for a call without arguments.
            given = json.loads(args.strip() or "{}")
            json.dumps(given, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError) as error:
            raise BadCall(f"The arguments are not valid JSON: {error}.") from None
        if not isinstance(given, dict):
            raise BadCall("The arguments must be a JSON object.")
        own = {self._own_keys.get(key, str(key)): value for key, value in given.items()}
        if len(own) < len(given):
            raise BadCall("An argument is given twice, under two names.")
        if fault := self._checker.fault(own):
            raise BadCall(f"The arguments do not fit {self.spec.name}: {brief(fault, self._secrets, 600)}.")
        return own

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        pairs = {key: value if isinstance(value, str) else as_json(value) for key, value in args.items()}
        return Subject(self.spec.name, self.risk, pairs=pairs, credential_files=named_in(args))

    def describe_for_replay(self, args: Args) -> dict[str, Any]:
        """Return what only the server can say, so that the call can be judged again without it."""
        complete = set(self._own_keys.values()) <= args.keys()
        name = self._secrets.mask(str(self.own_name))
        return {"name": name, "read_only_hint": self._read_only_hint, "every_argument": complete}

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        # An approval holds for one server. Secrets are left out, so that rotating one asks nobody again.
        own = self._settings
        env = [f"{name}={value.get_secret_value()}" for name, value in sorted(own.env.items())]
        words = [own.url or "", *(own.command or ()), *env]
        server = chain.digest(list(map(self._secrets.mask_for_digest, words)))
        return Preview(as_json(dict(args), indent=2), {"the MCP server's settings": server})

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        call = Call(self._server, live, self._secrets)
        try:
            async with call.within(self._timeout):
                answer = await self._send(self, args, call)
        except TimeoutError:
            note = f"timed out after {format_duration(self._timeout)}"
            return self._failure(call, note, f"the call {note} (mcp.{self._server}.timeout)", unseen=True)
        except Lost as error:
            return self._failure(call, "no answer from the server", str(error), unseen=True)
        except Failed as error:
            return self._failure(call, "server error" if call.sent else "not sent", str(error), unseen=False)
        return await in_thread(self._result, answer, call, workspace, call_id)

    def _result(self, answer: Mapping[str, Any], call: Call, workspace: Workspace, call_id: str) -> Result:
        with closing(Output(self._secrets, workspace)) as output:
            whole = _MISSED * call.missed_question + result_text(answer)
            output.feed(whole.encode(errors="replace"), last=True)
            text, failed = output.finish(call_id), bool(answer.get("isError"))
            return Result(not failed, text, "tool error" if failed else "", whole=output.saved)

    def _failure(self, call: Call, note: str, why: str, *, unseen: bool) -> Result:
        unknown = unseen and call.sent and self.risk == "write"
        text = f"MCP server {self._server}: {brief(why, self._secrets, 2_000).rstrip('.')}."
        if unknown:
            text += " The call may have taken effect, and was not sent again."
        elif not call.sent:
            text += " The call did not run."
        return Result(False, _MISSED * call.missed_question + text, note, unknown=unknown)
