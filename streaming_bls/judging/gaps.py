"""Whether silence about the gaps between spans says anything.

Many interfaces have a button to remove a span and no way to add one. Their users have not said that
the gaps hold nothing, nor that a removed span's tokens lie outside every span.
"""

from msgspec import Struct

from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import CORRECTED, REMOVED, RIGHT, UNJUDGED, WRONG, Judgement
from streaming_bls.tasks.base import Task

_REMOVALS_FOR_A_MISS = 30


class Gaps(Struct):
    """A reported miss shows that users can add spans, and each event that only strikes spans wears
    that down. Until the first miss, one `remove` is enough."""

    removals_left: float = _REMOVALS_FOR_A_MISS
    has_seen_miss: bool = False

    def consider(self, task: Task, judgement: Judgement, feedback: Feedback) -> None:
        """Take note of an event, and settle what it knows of its gaps and its removed spans."""
        verdicts = judgement.verdicts
        if task.annotation != "spans" or not verdicts:
            return
        if self.removals_left and not judgement.errors:
            return
        gaps = task.gaps(judgement.decision.output)
        if max(map(verdicts.__getitem__, gaps), default=RIGHT) > RIGHT:
            self.removals_left, self.has_seen_miss = _REMOVALS_FOR_A_MISS, True
        elif REMOVED in verdicts and not self.has_seen_miss:
            self.removals_left = 0
        elif REMOVED in verdicts or WRONG in verdicts:
            # Where gaps are few, those who cross out words have seldom a cause to fault one.
            worn = 1 if REMOVED in verdicts else len(gaps) / len(verdicts)
            self.removals_left = max(self.removals_left - worn, 0)
        read_gaps = isinstance(feedback.reviewed, list)
        if read_gaps or feedback.judges_all:
            if read_gaps or feedback.complete or feedback.add is not None or self.removals_left:
                judgement.verdicts = verdicts.replace(bytes([REMOVED]), bytes([CORRECTED]))
            else:
                unread = bytearray(verdicts)
                for gap in gaps:
                    unread[gap] = UNJUDGED
                judgement.verdicts = bytes(unread)
