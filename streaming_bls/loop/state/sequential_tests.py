"""The guard's sequential test of the live policy against the control group, on losses from 0 to 1.

It bets against its hypothesis. While that holds, wealth is a non-negative supermartingale that
starts at 1, so it ever reaches 1/alpha with probability at most alpha (Ville's inequality),
however often it is looked at.
"""

from msgspec import Struct, field

_STAKES = (0.2, 0.5, 0.95)  # Shares of wealth put on each round. Bold suits a large change.
_HALF_RESERVE_ROUNDS = 200
_MOST_WEALTH = 1e13  # Past any alarm, and near enough to come back from.


class Mean(Struct):
    count: int = 0
    value: float = 0.0

    def add(self, loss: float) -> None:
        self.count += 1
        self.value += (loss - self.value) / self.count


class Bet(Struct):
    """Evidence that, from some round on, values have had a mean above their limit.

    A little of the reserve is put into play each round, so that a long calm, which loses all that
    is in play, cannot hide a change that comes after it.
    """

    rounds: int = 0
    in_play: tuple[float, ...] = (0.0,) * len(_STAKES)

    @property
    def wealth(self) -> float:
        return _reserve(self.rounds) + sum(self.in_play) / len(_STAKES)

    def play(self, value: float, limit: float) -> None:
        """`value` is at least 0, and `limit` is above 0 and fixed before `value` is seen."""
        added = _reserve(self.rounds) - _reserve(self.rounds + 1)
        self.rounds += 1
        self.in_play = tuple(
            min((held + added) * (1 + stake * (value / limit - 1)), _MOST_WEALTH)
            for held, stake in zip(self.in_play, _STAKES, strict=True)
        )


class WorseTest(Struct):
    """Against: the live policy's loss is no more than the control group's plus a tolerance.

    A round compares the losses of the two groups since the round before, so whatever changes the
    traffic changes both sides, and neither group's share need be known.
    """

    bet: Bet = field(default_factory=Bet)
    live: Mean = field(default_factory=Mean)
    control: Mean = field(default_factory=Mean)

    @property
    def wealth(self) -> float:
        return self.bet.wealth

    def add(self, loss: float, is_control: bool, tolerance: float) -> bool:
        """Whether the loss completes a round."""
        (self.control if is_control else self.live).add(loss)
        if not (self.live.count and self.control.count):
            return False
        self.bet.play(1 + self.live.value - self.control.value, 1 + tolerance)
        self.live, self.control = Mean(), Mean()
        return True


def _reserve(rounds: int) -> float:
    return _HALF_RESERVE_ROUNDS / (_HALF_RESERVE_ROUNDS + rounds)
