"""The command `forget`, which erases what someone taught a running loop."""

import time
from typing import Annotated

import msgspec

from streaming_bls.cli.loop_connection import client_of, patiently
from streaming_bls.cli.output import AsJson, local_time, note, print_json
from streaming_bls.cli.progress import stages
from streaming_bls.errors import SettingsError, StreamingBlsError
from streaming_bls.events.example import Owners
from streaming_bls.events.prediction import Id
from streaming_bls.events.replies import Forgetting
from streaming_bls.settings.fields import about
from streaming_bls.settings.target import Target

_ROUTE = "/v1/admin/forget"
_POLL_S = 0.5


def command(
    target: Target,
    subject: Id | None = None,
    *,
    tenant: Annotated[Id | None, about("Forget a tenant, in place of a subject.")] = None,
    reviewer: Annotated[Id | None, about("Forget a reviewer, in place of a subject.")] = None,
    json: AsJson = False,
) -> None:
    """Erase the examples of a SUBJECT, and rebuild the model without them. This cannot be undone.

    Nothing under that name is ever learned again. The loop finishes the work even if this command
    is stopped; repeat it to see how far that is.
    """
    if [subject, tenant, reviewer].count(None) != 2:
        raise SettingsError("name one SUBJECT, --tenant or --reviewer")
    body = msgspec.json.encode(Owners(subject, tenant, reviewer))
    with client_of(target) as client, stages() as report:
        found = msgspec.json.decode(client.call("POST", _ROUTE, body), type=Forgetting)
        earlier_error = found.error
        while not found.done:
            if found.error not in (None, earlier_error):
                raise StreamingBlsError(
                    f"their examples are no longer used, but the model is not yet rebuilt: "
                    f"{found.error}. The loop goes on trying; repeat this command to follow it"
                )
            report(found.stage, found.progress, found.total)
            time.sleep(_POLL_S)
            found = msgspec.json.decode(patiently(client, "POST", _ROUTE, body), type=Forgetting)
    if found.examples and found.undone_since is not None:
        note(f"Erased {found.examples:,} examples.")
    elif found.examples:
        note(f"Erased {found.examples:,} examples, and every model that learned from them.")
    else:
        note("No kept example has that name; letter case counts. None ever will.")
    if found.undone_since is not None and found.imported:
        note(
            f"The model imported at {local_time(found.undone_since)} keeps whatever it had "
            "learned from them: it came from data that the loop lacks, so it cannot be made again. "
            "For one without them, import what `replay --out` writes, and `teach` that data."
        )
    elif found.undone_since is not None:
        note(
            f"Whatever the model learned from them before {local_time(found.undone_since)} cannot "
            "be undone: the examples reach back no further."
        )
    note(f"The last copy of their text leaves the log by {local_time(found.gone_by)}.")
    if json:
        print_json(found)
