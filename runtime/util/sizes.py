"""Reads and writes amounts of memory as people do: 512MB, 2GB, 1.5GiB."""

from typing import Annotated

from pydantic import BeforeValidator, ByteSize, TypeAdapter, ValidationError

_SMALLEST, _LARGEST = 10**6, 10**15
_BYTES = TypeAdapter(ByteSize)


def parse_size(value: object) -> int:
    try:
        size = 0 if isinstance(value, bool) else int(_BYTES.validate_python(value))
    except (ValidationError, OverflowError):
        size = 0
    if not _SMALLEST <= size <= _LARGEST:
        raise ValueError(f'{value!r} is not a size of 1MB or more; write it like "512MB" or "2GB"')
    return size


def write_size(size: int) -> str:
    return ByteSize(size).human_readable(decimal=size % 10**6 == 0).replace(".0", "")


Size = Annotated[int, BeforeValidator(parse_size)]
