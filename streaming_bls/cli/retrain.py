"""The command `retrain`, which trains a running loop's model anew on its examples."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import click
import msgspec

from streaming_bls.cli.loop_connection import client_of, examples_for, patiently
from streaming_bls.cli.output import METRIC_NAMES, AsJson, check_writable, note, print_json
from streaming_bls.cli.progress import stages
from streaming_bls.errors import StreamingBlsError
from streaming_bls.events.example import Owners
from streaming_bls.events.replies import Retraining, RetrainRequest
from streaming_bls.settings.fields import about
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.settings.target import Target
from streaming_bls.settings.training import PretrainedSettings

if TYPE_CHECKING:
    from streaming_bls.client import Client

_ROUTE = "/v1/admin/retrain"
_POLL_S = 0.5
_NOT_BETTER = 1  # The exit status.


def command(
    target: Target,
    model: PretrainedSettings,
    reading: ReadingSettings,
    files: tuple[str, ...] = (),
    *,
    out: Annotated[Path | None, about("Write the model here, and change nothing.")] = None,
    json: AsJson = False,
) -> None:
    """Train anew on a running loop's examples, and on any labelled FILES, in several passes.

    The loop serves and learns meanwhile. The new model takes over only if it does better on
    examples that were held back; if it does not, the exit status is 1.
    """
    from streaming_bls.files import open_atomically

    if out:
        check_writable(out)
    with client_of(target) as client:
        examples = examples_for(client, files, reading, Owners()) if files else []
        asked = RetrainRequest(examples, out is not None, **msgspec.structs.asdict(model))
        result = _followed(client, client.call("POST", _ROUTE, msgspec.json.encode(asked)))
        if result.state == "failed":
            raise StreamingBlsError(f"the retrain changed nothing: {result.message}")
        if out:
            query = urlencode({"id": result.model})
            with open_atomically(out) as file:
                file.write(client.call("GET", f"/v1/admin/export?{query}"))
    for remark in result.notes:
        note(f"Warning: {remark}")
    if result.held_back:
        note(
            f"{METRIC_NAMES[result.metric]} on {result.held_back:,} sentences held back from "
            f"{result.examples:,} examples: {result.score:.2f} retrained, "
            f"{result.live_score:.2f} live."
        )
    outcomes = {
        "replaced": "The retrained model is now served.",
        "kept": "It is no better, so nothing has changed.",
        "written": f"Wrote {out}. The loop has not changed.",
    }
    note(outcomes[result.state])
    if out and files:
        note("The loop has not kept the FILES, so `forget` cannot undo what that model learned.")
    if json:
        print_json(result)
    if result.state == "kept":
        raise click.exceptions.Exit(_NOT_BETTER)


def _followed(client: "Client", begun: bytes) -> Retraining:
    result = msgspec.json.decode(begun, type=Retraining)
    route = f"{_ROUTE}?id={result.id}"
    try:
        with stages() as report:
            while result.state == "running":
                report(result.stage, result.done, result.total)
                time.sleep(_POLL_S)
                result = msgspec.json.decode(patiently(client, "GET", route), type=Retraining)
    except KeyboardInterrupt:
        with suppress(StreamingBlsError):
            client.call("DELETE", route)
            note("The retrain is cancelled.")
        raise
    return result
