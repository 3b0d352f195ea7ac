"""Telling which field of a sheet holds the text, and which the label."""

from collections.abc import Sequence
from statistics import fmean

from streaming_bls.corpora import header
from streaming_bls.corpora.classes.sheets import CLASS, TEXT, Sheet
from streaming_bls.corpora.document import Source, quoted


def choose_fields(source: Source, sheet: Sheet) -> tuple[str, str]:
    """By the options, by their names, or else as the only two. A label to predict may be new."""
    names = [*dict.fromkeys(name for _, row in sheet.rows for name in row)]
    text = _asked(source, names, source.options.token_column)
    label = _asked(source, names, source.options.answer_column)
    text = text or _named([name for name in names if name != label], TEXT)
    label = label or _named([name for name in names if name != text], CLASS)
    filled = [name for name in names if any(row.get(name) for _, row in sheet.rows)]
    rest = [name for name in filled if name not in (text, label) and not _is_index(name)]
    if text is None and 0 < len(rest) <= 1 + (label is None):
        rest.sort(key=lambda name: _variety(sheet, name))
        text = rest.pop()
    if label is None and not source.labelled:
        label = rest[0] if len(rest) == 1 and not sheet.is_titled else "label"
    label = label or (rest[0] if len(rest) == 1 else None)
    if text is None or label is None or text == label:
        what, option = ("text", "token") if text is None else ("label", "answer")
        raise source.error(
            f"cannot tell which of {quoted(', '.join(names))} holds the {what}; "
            f"call it `{what}`, or give --{option}-column",
            sheet.rows[0][0],
        )
    return text, label


def _asked(source: Source, names: list[str], wanted: str | None) -> str | None:
    if wanted is None or wanted in names:
        return wanted
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name.casefold(): name for name in names}
    if wanted.casefold() not in known:
        raise source.error(f"there is no column {quoted(wanted)}, only {quoted(', '.join(names))}")
    return known[wanted.casefold()]


def _named(names: list[str], wanted: Sequence[str]) -> str | None:
    at = header.find([header.plain(name) for name in names], wanted)
    return None if at is None else names[at]


def _is_index(name: str) -> bool:
    return header.plain(name) in ("id", "idx", "index", "unnamed")


def _variety(sheet: Sheet, name: str) -> tuple[int, float]:
    """Texts differ more than labels do, and are longer."""
    values = [str(row.get(name, "")) for _, row in sheet.rows]
    return len(set(values)), fmean(map(len, values))
