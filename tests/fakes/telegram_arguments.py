"""The arguments that the fake Telegram takes. The real one ignores unknown ones, which hides a typo.

Only the part of the Bot API that the fake imitates is listed. A `?` marks what may be left out.
"""

import json

from tests.fakes.telegram_text import Refused

_UPDATES = [
    {
        "message",
        "edited_message",
        "message_reaction",
        "callback_query",
        "my_chat_member",
        "stopped_message_generation",
    }
]
_ENTITIES = [{"type": str, "offset": int, "length": int, "url?": str, "language?": str}]
_TARGET = {"chat_id": int, "message_thread_id?": int}
_CONTENT = {
    "text": str,
    "entities?": _ENTITIES,
    "link_preview_options?": {"is_disabled?": bool},
    "reply_markup?": {"inline_keyboard": [[{"text": str, "callback_data": str, "style?": str}]]},
}
METHODS = {
    "getMe": {},
    "getWebhookInfo": {},
    "getChat": {"chat_id": int},
    "getChatMember": {"chat_id": int, "user_id": int},
    "getFile": {"file_id": str},
    "getUpdates": {"offset?": int, "limit?": int, "timeout?": int, "allowed_updates?": _UPDATES},
    "setWebhook": {"url": str, "max_connections?": int, "allowed_updates?": _UPDATES, "secret_token?": str},
    "setMyCommands": {"commands": [{"command": str, "description": str}]},
    "answerCallbackQuery": {"callback_query_id": str, "text?": str},
    "sendChatAction": _TARGET | {"action": {"typing", "upload_document"}},
    "sendMessage": _TARGET
    | _CONTENT
    | {"reply_parameters?": {"message_id": int, "allow_sending_without_reply?": bool}},
    "editMessageText": {"chat_id": int, "message_id": int} | _CONTENT,
    "sendMessageDraft": _TARGET | {"draft_id": int, "text?": str, "entities?": _ENTITIES, "can_stop?": bool},
    "sendDocument": _TARGET
    | {
        "document": object,
        "caption?": str,
        "caption_entities?": _ENTITIES,
        "disable_content_type_detection?": bool,
    },
}


def check_arguments(method, form):
    shapes = {name.rstrip("?"): shape for name, shape in METHODS[method].items()}

    def decoded(name, value):
        shape = shapes.get(name, str)
        try:
            return value if shape in (str, object) or isinstance(shape, set) else json.loads(value)
        except ValueError:
            raise Refused(f"can't parse {name}") from None

    _check(method, {name: decoded(name, value) for name, value in form.items()}, METHODS[method])


def _check(where, value, shape):
    if isinstance(shape, dict) and isinstance(value, dict):
        fields = {name.rstrip("?"): inner for name, inner in shape.items()}
        if unknown := value.keys() - fields.keys():
            raise Refused(f"{where} takes no {sorted(unknown)}")
        if missing := {name for name in shape if not name.endswith("?")} - value.keys():
            raise Refused(f"{where} needs {sorted(missing)}")
        for name, inner in value.items():
            _check(f"{where}.{name}", inner, fields[name])
    elif isinstance(shape, list) and isinstance(value, list):
        for item in value:
            _check(where, item, shape[0])
    elif not (value in shape if isinstance(shape, set) else shape in (object, type(value))):
        raise Refused(f"{where} cannot be {value!r}")
