"""Settings of the guard and its control group."""

from typing import Annotated

from msgspec import Meta, Struct

from streaming_bls.settings.fields import Count, Probability, about

_SERVING_SHARE = 0.02


class GuardSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Margins are differences in mean loss."""

    control_share: Annotated[
        Annotated[float, Meta(ge=0, le=0.5)] | None,
        about(
            "Share of logged predictions that the trusted policy makes; 0 turns the guard off. "
            f"Default: {_SERVING_SHARE}, but 0 in a simulation."
        ),
    ] = None
    control_after: Annotated[Count, about("Events learned before the control group begins.")] = 500
    guard_rollback: Annotated[
        bool, about("Roll back to the trusted policy when the live one is worse.")
    ] = False
    guard_pause: Annotated[bool, about("Pause learning when the control group's loss shifts.")] = (
        False
    )
    guard_alpha: Annotated[
        Annotated[float, Meta(ge=1e-12, le=0.5)],
        about("Each test's chance of a false alarm, over the life of a trusted policy."),
    ] = 0.01
    guard_tolerance: Annotated[
        Probability, about("How much worse than the trusted policy the live one may be.")
    ] = 0.01
    guard_shift: Annotated[
        Probability, about("How far the control group's loss may move from its history.")
    ] = 0.15
    guard_trial: Annotated[
        Annotated[int, Meta(ge=20, le=10**9)],
        about("Judged control predictions in the trial that makes a snapshot trusted."),
    ] = 200

    @property
    def share(self) -> float:
        return _SERVING_SHARE if self.control_share is None else self.control_share
