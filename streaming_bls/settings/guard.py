"""Settings of the guard and its control group."""

from typing import Annotated

from msgspec import Meta, Struct

from streaming_bls.settings.fields import Count, Probability, about

_SERVING_SHARE = 0.02


class GuardSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Margins are differences in mean loss."""

    guard_hold: Annotated[
        bool, about("Serve the trusted policy while an alarm stands. Otherwise only raise it.")
    ] = True
    control_share: Annotated[
        Annotated[float, Meta(ge=0, le=0.5)] | None,
        about(
            "Share of logged predictions that the trusted policy makes, for a fair comparison. "
            f"Default: {_SERVING_SHARE}, but 0 in a simulation."
        ),
    ] = None
    control_after: Annotated[Count, about("Events learned before the control group begins.")] = 500
    guard_alpha: Annotated[
        Annotated[float, Meta(ge=1e-12, le=0.5)],
        about("The chance that the control group raises a false alarm."),
    ] = 0.01
    guard_tolerance: Annotated[
        Probability, about("How much worse than the trusted policy the live one may be.")
    ] = 0.01
    guard_shift: Annotated[
        Probability, about("How far the mean loss of ratings may rise above its history.")
    ] = 0.4
    guard_trial: Annotated[
        Annotated[int, Meta(ge=20, le=10**9)],
        about("Judged answers without an alarm, after which a snapshot is trusted."),
    ] = 200

    @property
    def share(self) -> float:
        return _SERVING_SHARE if self.control_share is None else self.control_share
