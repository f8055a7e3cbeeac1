"""Makes small PDFs."""

import io

from pypdf import PdfWriter
from pypdf.annotations import Link
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def _names(**entries):
    return DictionaryObject(
        {NameObject(f"/{k}"): NameObject(v) if isinstance(v, str) else v for k, v in entries.items()}
    )


def pdf(*pages, password=None, link=None, annotations=()):
    writer, font = PdfWriter(), _names(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        stream.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = _names(Font=_names(F1=font))
        page.replace_contents(stream)
    if link:
        writer.add_annotation(0, Link(rect=(0, 0, 9, 9), url=link))
    for annotation in annotations:
        writer.add_annotation(0, annotation)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(data := io.BytesIO())
    return data.getvalue()
