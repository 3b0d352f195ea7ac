"""What a standby must refuse while the first release is the one that learns.

That release rejects feedback with fields that it does not know, and would learn from a decision
as if its newer fields were not there.
"""

from msgspec import Struct
from msgspec.structs import fields

from streaming_bls.errors import EventError
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Request
from streaming_bls.loop.protocol import Duty

_KNOWN: dict[type[Struct], str] = {
    Request: "id tokens columns text offset_unit candidates learn shown subject",
    Feedback: "id loss wrong right corrections remove add complete preferred losses revision meta",
}
_NEWER: dict[type, dict[str, object]] = {
    kind: {field.name: field.default for field in fields(kind) if field.name not in known.split()}
    for kind, known in _KNOWN.items()
}


def require_learnable(event: Struct, duty: Duty) -> None:
    if duty != "standby_to_first_release" or getattr(event, "learn", None) is False:
        return
    newer = [name for name, unset in _NEWER[type(event)].items() if getattr(event, name) != unset]
    if newer:
        what = f"`{newer[0]}`"
    elif isinstance(event, Request) and not all(each.features for each in event.candidates or ()):
        what = "a candidate without `features`"
    elif isinstance(event, Feedback) and event.preferred == "equal":
        what = "`equal`"
    else:
        return
    raise EventError(
        "standby",
        f"{what} needs this release to have taken over from the one that is still running; send "
        "it again then",
    )
