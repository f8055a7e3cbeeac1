import pytest

from runtime.util.text import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding_and_is_dropped(encoding):
    assert decode_text("\ufeffDatenträger voll 🔥\r\n".encode(encoding)) == "Datenträger voll 🔥\r\n"


def test_other_bytes_are_read_as_utf_8_with_losses_marked():
    assert decode_text("é ".encode() + b"\xe9") == "é \ufffd"
