import pytest
from pypdf.annotations import FreeText

from runtime.conversations import pdf_text
from tests.fakes.pdf import pdf


async def test_pages_and_links_are_read_up_to_the_limit_also_when_only_editing_is_locked():
    found = await pdf_text.read_pdf(pdf("Drain it", *[""] * 200, password="", link="https://example.com/r"))
    assert found.text.startswith(
        "[Page 1]\nDrain it\n[link: https://example.com/r]\n[Page 2]\n[This page has"
    )
    assert (found.pages, found.pages_read, found.pages_without_text) == (201, 200, 199)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(pdf("a", password="x"), "password"), (pdf(""), "no text"), (pdf("a")[:200], "damaged")],
    ids=["locked", "scan", "cut"],
)
async def test_an_unreadable_pdf_has_its_cause_named(data, cause):
    assert cause in (await pdf_text.read_pdf(data)).problem


async def test_a_slow_pdf_is_given_up(monkeypatch):
    monkeypatch.setattr(pdf_text, "SECONDS", 0)
    assert "more than 0 s" in (await pdf_text.read_pdf(pdf("a"))).problem


async def test_comments_and_form_fields_are_read():
    comment = FreeText(text="Skip step 2", rect=(0, 0, 9, 9))
    field = {"/Subtype": "/Widget", "/FT": "/Tx", "/T": "Window", "/V": "02:00", "/Rect": [0, 0, 9, 9]}
    found = await pdf_text.read_pdf(pdf("Drain it", annotations=[comment, field]))
    assert found.text == "[Page 1]\nDrain it\n[comment: Skip step 2]\n[form field Window: 02:00]"
