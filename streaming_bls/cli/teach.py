"""The command `teach`, which gives labelled examples to a running loop."""

from typing import Annotated

from streaming_bls.cli.loop_connection import client_of, examples_for
from streaming_bls.cli.output import note
from streaming_bls.events.example import Owners
from streaming_bls.events.prediction import Id
from streaming_bls.settings.fields import about
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.target import Target


def command(
    file: str,
    target: Target,
    reading: ReadingSettings,
    *,
    subject: Annotated[Id | None, about("Whose text the examples are, for `forget`.")] = None,
    tenant: Annotated[Id | None, about("The tenant whose conventions they follow.")] = None,
    reviewer: Annotated[Id | None, about("Who labelled them, for `forget`.")] = None,
) -> None:
    """Teach a running loop a labelled FILE, in any format that `train` reads.

    The loop learns it in several passes and keeps it among its examples. If any line is faulty,
    nothing is taught.
    """
    with client_of(target) as client:
        examples = examples_for(client, [file], reading, Owners(subject, tenant, reviewer))
        note(f"Teaching {len(examples):,} examples")
        reply = client.teach(examples)
    note("Taught" if reply.applied else "Recorded; the loop is learning them, and goes on serving")
