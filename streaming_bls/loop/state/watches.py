"""The guard's watches on every judged answer. Each is a cumulative sum (Page, 1954).

Evidence runs from 0 to 1 and back: an alarm is raised at 1 and lifted at 0. No event adds more
than a twentieth, so that it takes many to raise one.
"""

import math

from msgspec import Struct

from streaming_bls.loop.state.signs import Signs

_LARGEST_STEP = 1 / 20
_LEAK = 1 / 2000  # Events that say nothing slowly lift an alarm too.
_MEMORY = 1000  # Of the values that make what is usual.
_KNOWN_FROM = 40
_SETTLED_FROM = 15
_SOUND_SHARE, _RANDOM_SHARE = 0.25, 0.04  # Of corrections that another policy seconds.


class Watch(Struct):
    """Values become part of what is `usual` once the evidence is back at 0 without an alarm."""

    evidence: float = 0.0
    usual: float = 0.0
    count: int = 0
    suspect_sum: float = 0.0
    suspect_count: int = 0
    has_peaked: bool = False

    @property
    def knows_usual(self) -> bool:
        return self.count >= _KNOWN_FROM

    def weigh(self, step: float, total: float = 0.0, count: int = 0) -> None:
        """Add an event's evidence. It had `count` values, which came to `total`."""
        step = min(max(step, -2 * _LARGEST_STEP), _LARGEST_STEP) - _LEAK
        self.evidence = min(max(self.evidence + step, 0.0), 1.0)
        self.suspect_sum, self.suspect_count = self.suspect_sum + total, self.suspect_count + count
        self.has_peaked |= self.evidence == 1
        if self.evidence == 1 or self.suspect_count > _MEMORY:
            # `accept` wants the level of the latest values alone.
            kept = min(self.suspect_count, 2 * _KNOWN_FROM)
            self.suspect_sum *= kept / max(self.suspect_count, 1)
            self.suspect_count = kept
        if not self.evidence and self.has_peaked:
            self.dismiss()
        elif not self.evidence and self.suspect_count:
            known = min(self.count, _MEMORY)
            self.count = known + self.suspect_count
            self.usual = (self.usual * known + self.suspect_sum) / self.count
            self.dismiss()

    def dismiss(self) -> None:
        """What was suspect came from a fault."""
        self.evidence, self.suspect_sum, self.suspect_count = 0.0, 0.0, 0
        self.has_peaked = False

    def accept(self) -> None:
        """What was suspect is the new normal."""
        if self.suspect_count:
            self.usual, self.count = self.suspect_sum / self.suspect_count, self.suspect_count
        self.dismiss()


class Placement(Watch):
    """Are the faults on tokens that the trusted policy was sure of?"""

    at_random: float = 0.0  # The mean sureness of recent tokens.
    events: int = 0  # Under this trusted policy.
    earlier_at_random: float = 100.0  # Under the one before it.

    def change_policy(self) -> None:
        """What was usual must soon give way, and at once if the new policy is much surer."""
        self.count = min(self.count, 3 * _KNOWN_FROM)
        self.earlier_at_random, self.events = self.at_random, 0

    def add(self, signs: Signs) -> None:
        self.events += 1
        self.at_random += (signs.mean_sureness - self.at_random) / min(self.events, 100)
        if self.events == _SETTLED_FROM and self.earlier_at_random < self.at_random - 0.5:
            self.count = 0
            self.dismiss()
        total, count = sum(signs.faults), len(signs.faults)
        # A policy is as sure of a base's wrong class as of its right ones, until it has learned.
        is_gross = count > 0.8 * signs.judged and not (signs.has_base and signs.judged == 1)
        if self.knows_usual:
            limit = self.usual + min(max(0.22 * (self.at_random - self.usual), 0.45), 0.7)
            # A policy that has learned more is surer, and so are its true faults.
            limit = max(limit, 0.5 * self.at_random, min(0.75 * self.at_random, 1.7))
        elif self.has_peaked or is_gross:
            # With nothing to go by, only the grossest faults raise an alarm; others lift it.
            limit = max(0.7 * self.at_random, 1.7)
        else:
            limit = total / max(count, 1)
        self.weigh((total - count * limit) / 35, total, count)


class Naming(Watch):
    """Have corrections stopped naming what the other policies answer?"""

    def add(self, signs: Signs) -> None:
        hits, count = sum(signs.seconded), len(signs.seconded)
        log_ratio = 0.0
        if self.knows_usual and self.usual >= _SOUND_SHARE:
            log_ratio = (count - hits) * math.log((1 - _RANDOM_SHARE) / (1 - _SOUND_SHARE))
            log_ratio += hits * math.log(_RANDOM_SHARE / _SOUND_SHARE)
        self.weigh(log_ratio / 12, hits, count)


class FallingRatings(Watch):
    """Have the ratings of whole answers fallen by more than a margin?"""

    def add(self, loss: float, margin: float) -> None:
        self.weigh((loss - self.usual - margin) / 10 if self.knows_usual else 0.0, loss, 1)


class Regressions(Watch):
    """Are many of the live policy's errors on tokens that the trusted one was rightly sure of?

    A share of its errors does not depend on which answers users choose to judge.
    """

    def add(self, signs: Signs) -> None:
        self.weigh((signs.regressions - 0.15 * signs.live_errors) / 30)
