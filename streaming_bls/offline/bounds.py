"""Bounds on a model's accuracy from the marks on other outputs. They need no exploration."""

from dataclasses import dataclass

from streaming_bls.events.decision import Output
from streaming_bls.events.judgement import REMOVED, RIGHT, UNJUDGED, WRONG, Judgement
from streaming_bls.tasks.base import Task


@dataclass
class AccuracyBounds:
    """Counts of judged tokens."""

    tokens: int = 0
    right: int = 0  # The model gives the answer that was confirmed, or the correction.
    in_doubt: int = 0  # It differs from an answer that was only crossed out.
    shown_right: int = 0

    def add(self, task: Task, judgement: Judgement, output: Output) -> None:
        shown, answers = task.answers(judgement.decision.output), task.answers(output)
        for token, verdict in enumerate(judgement.verdicts):
            if verdict in (WRONG, REMOVED):
                self.in_doubt += answers[token] != shown[token]
            elif verdict != UNJUDGED:
                self.right += answers[token] == judgement.named.get(token, shown[token])
            self.tokens += verdict != UNJUDGED
            self.shown_right += verdict == RIGHT

    @property
    def lower(self) -> float:
        return 100 * self.right / self.tokens

    @property
    def upper(self) -> float:
        return 100 * (self.right + self.in_doubt) / self.tokens

    @property
    def shown(self) -> float:
        return 100 * self.shown_right / self.tokens
