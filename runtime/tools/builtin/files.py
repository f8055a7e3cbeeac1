"""The file tools: read_file, list_files, write_file, edit_file and send_file."""

import codecs
import hashlib
import io
import os
import stat
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from runtime.policy.contract import Risk, Subject
from runtime.secrets import Secrets, replaced
from runtime.tools import disk
from runtime.tools.arguments import NOT_TEXT, Param, Signature
from runtime.tools.builtin import diff
from runtime.tools.builtin.rewriting import MaskedFile
from runtime.tools.contract import Args, BadCall, Live, Preview, Result, Workspace
from runtime.tools.credentials.files import is_credential_file
from runtime.tools.credentials.values import without_old_values
from runtime.tools.process.output import HEAD, Excerpt, size_limit
from runtime.tools.reach import locate, shown
from runtime.tools.waiting import in_thread
from runtime.util.text import decode_text

_PATH = Param("Relative to the workspace, or absolute.")
_OFFSET = Param("Characters to skip, to go on where a result was cut.", default=0)
_BOM = "\ufeff"
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_NOT_TEXT = "is not UTF-8 text, nor UTF-16 with a byte order mark (it may be binary)"


class _FileTool(ABC):
    signature: Signature
    risk: Risk
    main = "path"

    def __init__(self, secrets: Secrets) -> None:
        self.spec = self.signature.spec
        self._secrets = secrets

    def parse(self, args: str) -> Args:
        return self.signature.parse(args)

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        paths = _names(workspace, self._locate(args, workspace))
        written = _names(workspace, Path(os.path.normpath(workspace.folder / args["path"])))
        aliases = tuple(name for name in written if name not in paths)
        reads = (paths[-1],) if self._reads_credentials(args, workspace) else ()
        return Subject(self.spec.name, self.risk, paths=paths, aliases=aliases, credential_files=reads)

    def _reads_credentials(self, args: Args, workspace: Workspace) -> bool:
        """A write counts too, because it reads the file that it replaces."""
        path = workspace.folder / args["path"]
        return (self.risk == "read" or os.path.exists(path)) and is_credential_file(workspace, path)

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        with _explained(args["path"]):
            return await in_thread(lambda: self._preview(args, workspace, self._locate(args, workspace)))

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        def work() -> Result:
            disk.make_folder(workspace.folder)
            return self._run(args, workspace, self._locate(args, workspace))

        try:
            with _explained(args["path"]):
                return await in_thread(work)
        except BadCall as error:
            return Result(False, self._secrets.mask(str(error)))

    def _locate(self, args: Args, workspace: Workspace) -> Path:
        if self.risk == "write" and os.path.basename(args["path"]) in ("", ".", ".."):
            raise BadCall("'path' must end in the name of a file.")
        return locate(workspace, args["path"], write=self.risk == "write")

    @abstractmethod
    def _preview(self, args: Args, workspace: Workspace, path: Path) -> Preview: ...

    @abstractmethod
    def _run(self, args: Args, workspace: Workspace, path: Path) -> Result: ...


class _Reader(_FileTool):
    risk: Risk = "read"
    nothing: str

    def _preview(self, args: Args, workspace: Workspace, path: Path) -> Preview:
        if path != workspace.folder or path.exists() or isinstance(self, ReadFile):
            next(iter(self._chunks(args, workspace, path)), None)
        # The fingerprint leaves out the content. Otherwise a read of a growing log could never be approved.
        text = _title(args, workspace, path) + (f" (offset {args['offset']})" if args.get("offset") else "")
        return Preview(text, {shown(workspace, path): _digest(path, None)})

    def _run(self, args: Args, workspace: Workspace, path: Path) -> Result:
        offset = args.get("offset", 0)
        excerpt = Excerpt(self._secrets, offset, exact=True)
        for chunk in self._chunks(args, workspace, path):
            excerpt.feed(chunk)
        excerpt.feed(b"", last=True)
        if offset and offset >= excerpt.length:
            raise BadCall(f"'offset' is past the end: there are {excerpt.length} characters.")
        rest = f"Call {self.spec.name} with offset={offset + HEAD} to go on."
        return Result(True, excerpt.text(rest) or self.nothing)

    @abstractmethod
    def _chunks(self, args: Args, workspace: Workspace, path: Path) -> Iterable[bytes]: ...


class ReadFile(_Reader):
    signature = Signature(
        "read_file",
        "Read a text file whose path you know. When you rewrite it, copy each [secret:...] as it is, and the "
        "real value stays.",
        path=_PATH,
        offset=_OFFSET,
    )
    nothing = "(empty file)"

    def _chunks(self, args: Args, workspace: Workspace, path: Path) -> Iterator[bytes]:
        data = decode_text(_content(args, workspace, path)).encode()
        if b"\0" in data[:1024]:
            raise BadCall(f"{args['path']} {_NOT_TEXT}. Use shell to look at it.")
        for at in range(0, len(data), 1 << 16):
            yield data[at : at + (1 << 16)]


class ListFiles(_Reader):
    signature = Signature(
        "list_files",
        "List one folder. Folders end in / and links in @.",
        path=Param("Relative to the workspace, or absolute. The workspace itself by default.", default="."),
        offset=_OFFSET,
    )
    nothing = "(empty folder)"

    def _chunks(self, args: Args, workspace: Workspace, path: Path) -> Iterator[bytes]:
        for entry, found in disk.entries(workspace, path):
            mark = "/" if stat.S_ISDIR(found.st_mode) else "@" if stat.S_ISLNK(found.st_mode) else ""
            yield os.fsencode(f"{_one_line(entry.name)}{mark}\n")


class SendFile(_FileTool):
    signature = Signature("send_file", "Upload a file of any kind to this conversation.", path=_PATH)
    risk: Risk = "read"

    def _preview(self, args: Args, workspace: Workspace, path: Path) -> Preview:
        self._read(args, workspace, path)
        return Preview(_title(args, workspace, path), {shown(workspace, path): _digest(path, None)})

    def _run(self, args: Args, workspace: Workspace, path: Path) -> Result:
        data = self._read(args, workspace, path)
        masked = self._masked(data)
        name = _one_line(self._secrets.mask(os.path.basename(shown(workspace, path))))
        text = f"{name} ({len(masked):,} bytes) is on its way to the chat."
        if masked != data:
            text += " Secrets in it were masked."
        return Result(True, text, "secrets masked" if masked != data else "", upload=(name, masked))

    def _masked(self, data: bytes) -> bytes:
        text = _decoded(data)
        found = self._secrets.find(text)
        if found and not _is_text(data):  # An archive or a database opens only if its offsets stay the same.
            width = len("*".encode(*_codec(data)))
            sizes = [len(text[start:end].encode(*_codec(data))) // width for start, end, _ in found]
            found = [each._replace(mask="*" * size) for each, size in zip(found, sizes, strict=True)]
        return _encoded(replaced(text, found), data)

    def _read(self, args: Args, workspace: Workspace, path: Path) -> bytes:
        if data := _content(args, workspace, path, "Compress or split it."):
            return data
        raise BadCall(f"{args['path']} is empty, and chats take no empty files.")


class _Writer(_FileTool):
    risk: Risk = "write"
    restores_placeholders_in: tuple[str, ...]  # A placeholder in any other argument is refused.
    _one_at_a_time = threading.Lock()  # Two edits of one file at the same time could lose one of them.

    def _preview(self, args: Args, workspace: Workspace, path: Path) -> Preview:
        old, file, text = self._plan(args, workspace, path)
        lines, name = [_title(args, workspace, path)], _one_line(shown(workspace, path))
        is_text = old is None or _is_text(old)
        if old and not is_text:
            lines.append(f"This replaces all {len(old):,} bytes of a file that is not UTF-8 text.")
        if old == _encoded(text, old):
            lines.append("No change.")
        else:
            # Mask each side before it is split into lines, because a secret may span several.
            before, after = file.masked if is_text else "", file.show(text)
            hunks = diff.unified(before, after, "/dev/null" if old is None else name, name)[:-1]
            lines.append(without_old_values(hunks) if self._reads_credentials(args, workspace) else hunks)
            if self._own_secrets(_decoded(old or b"")) != self._own_secrets(text):
                lines.append("This adds, removes or replaces one of the bot's secrets.")
            if file.loses_a_secret(text):
                lines.append("This removes or replaces a secret in the file.")
        return Preview("\n".join(lines), {shown(workspace, path): _digest(path, old)})

    def _own_secrets(self, text: str) -> list[str]:
        return [name for _, _, name in self._secrets.own.find(text)]

    def _run(self, args: Args, workspace: Workspace, path: Path) -> Result:
        name = self._secrets.mask(shown(workspace, path))
        with self._one_at_a_time:
            old, _, text = self._plan(args, workspace, path)
            if old == (new := _encoded(text, old)):
                return Result(True, f"{name} already has this content.", "no change")
            disk.replace(path, io.BytesIO(new))
        verb = "Created" if old is None else "Changed"
        return Result(True, f"{verb} {name} ({len(new):,} bytes).", changed=(name,))

    def _plan(self, args: Args, workspace: Workspace, path: Path) -> tuple[bytes | None, MaskedFile, str]:
        """Return the file's bytes, which are None if it is new, its masked text, and its new real text."""
        try:
            old = _content(args, workspace, path)
        except FileNotFoundError:
            old = None
        file = MaskedFile(args["path"], _decoded(old or b""), self._secrets)
        text = self._rewrite(args, old, file)
        if len(_encoded(text, old)) > workspace.file_bytes:
            raise BadCall(f"{args['path']} would be over the limit of {size_limit(workspace.file_bytes)}.")
        return old, file, text

    @abstractmethod
    def _rewrite(self, args: Args, old: bytes | None, file: MaskedFile) -> str: ...


class WriteFile(_Writer):
    signature = Signature(
        "write_file",
        "Create a text file, with any missing folders, or replace all of one.",
        path=_PATH,
        content=Param("The whole new text."),
    )
    restores_placeholders_in = ("content",)

    def _rewrite(self, args: Args, old: bytes | None, file: MaskedFile) -> str:
        before, content = file.masked if _is_text(old or b"") else "", str(args["content"])
        if before.startswith(_BOM):
            content = _BOM + content.removeprefix(_BOM)
        return file.replace_all(_crlf(content) if _mostly_crlf(before) else content)


class EditFile(_Writer):
    signature = Signature(
        "edit_file",
        "Replace one passage of a text file.",
        path=_PATH,
        old=Param("The exact text to replace. It must occur once."),
        new=Param("What to put in its place."),
    )
    restores_placeholders_in = ("old", "new")

    def _preview(self, args: Args, workspace: Workspace, path: Path) -> Preview:
        if not self._reads_credentials(args, workspace):
            return super()._preview(args, workspace, path)
        # Before approval, neither the lines around the passage nor whether it occurs may be given away.
        name, sides = shown(workspace, path), (f"{args[key]}\n" for key in ("old", "new"))
        hunks = diff.unified(next(sides), next(sides), _one_line(name), _one_line(name))
        text = f"{_title(args, workspace, path)}\n{hunks}The rest of a credential file is not shown."
        return Preview(text, {name: _digest(path, _content(args, workspace, path))})

    def _rewrite(self, args: Args, old: bytes | None, file: MaskedFile) -> str:
        name, passage, new = args["path"], str(args["old"]), str(args["new"])
        if old is None:
            raise BadCall(f"{name} does not exist. Use write_file to create it.")
        if not _is_text(old):
            raise BadCall(f"{name} {_NOT_TEXT}, so it cannot be edited.")
        if not passage:
            raise BadCall("'old' is empty. Give the text to replace.")
        # The search sees what the model sees. Otherwise it could guess a secret letter by letter.
        masked, passage = file.masked, self._secrets.own.mask(passage)
        forms = [_crlf(passage), passage] if _mostly_crlf(masked) else [passage, _crlf(passage)]
        found = next((form for form in forms if form in masked), None)
        if found is None:
            raise BadCall(f"'old' is not in {name}. Read the file and copy the text exactly.")
        at = masked.index(found)
        if masked.find(found, at + 1) >= 0:
            raise BadCall(f"'old' occurs more than once in {name}. Include more of the text around it.")
        crlf = _mostly_crlf(found if "\n" in found else masked)
        return file.replace_passage(at, at + len(found), _crlf(new) if crlf else new)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadCall(f"{name}: {error.strerror}.") from None


def _content(args: Args, workspace: Workspace, path: Path, fix: str = "Use shell for it.") -> bytes:
    limit = workspace.file_bytes
    with disk.reading(workspace, path) as file:
        if os.fstat(file.fileno()).st_size > limit or len(data := file.read(limit + 1)) > limit:
            raise BadCall(f"{args['path']} is over the limit of {size_limit(limit)}. {fix}")
    return data


def _codec(data: bytes) -> tuple[str, str]:
    """Return an encoding and an error handler that give back every byte, the byte order mark included."""
    if len(data) % 2 == 0 and (utf_16 := _UTF_16.get(data[:2])):
        return utf_16, "surrogatepass"
    return "utf-8", "surrogateescape"


def _decoded(data: bytes) -> str:
    return data.decode(*_codec(data))


def _encoded(text: str, like: bytes | None) -> bytes:
    return text.encode(*_codec(like if like and text.startswith(_BOM) else b""))


def _is_text(data: bytes) -> bool:
    return not NOT_TEXT.search(_decoded(data))


def _mostly_crlf(text: str) -> bool:
    return 2 * text.count("\r\n") > text.count("\n")


def _crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _names(workspace: Workspace, path: Path) -> tuple[str, ...]:
    absolute = os.fsencode(path).decode(errors="backslashreplace")
    return tuple(dict.fromkeys((absolute, shown(workspace, path))))


def _one_line(name: str) -> str:
    return name.replace("\n", "\\n").replace("\r", "\\r")


def _title(args: Args, workspace: Workspace, path: Path) -> str:
    linked = path != Path(os.path.normpath(workspace.folder / args["path"]))
    return _one_line(f"{args['path']} -> {shown(workspace, path)}" if linked else shown(workspace, path))


def _digest(path: Path, content: bytes | None) -> str:
    return hashlib.sha256(os.fsencode(path) + (b"" if content is None else b"\0" + content)).hexdigest()
