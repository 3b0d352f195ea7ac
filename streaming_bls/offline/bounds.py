"""Bounds on a model's accuracy from the marks on other outputs. They need no exploration."""

from dataclasses import dataclass
from typing import Any

from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.feedback import Feedback
from streaming_bls.tasks.evidence import CORRECTED, REMOVED, RIGHT, UNJUDGED, WRONG
from streaming_bls.tasks.tokens import TokenTask


@dataclass
class Bounds:
    """Counts of judged tokens."""

    tokens: int = 0
    right: int = 0  # The model gives the answer that was confirmed, or the correction.
    in_doubt: int = 0  # It differs from an answer that was only crossed out.
    shown_right: int = 0

    def add(self, task: TokenTask, decision: Decision, feedback: Feedback, output: Output) -> None:
        verdicts = token_verdicts(task, decision, feedback)
        for (verdict, named), answer in zip(verdicts, task.answers(output), strict=True):
            if verdict == WRONG:
                self.in_doubt += answer != named
            elif verdict != UNJUDGED:
                self.right += answer == named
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


def token_verdicts(
    task: TokenTask, decision: Decision, feedback: Feedback
) -> list[tuple[int, Any]]:
    """For each token, its verdict and the answer named, even one that the model does not have.

    A loss of 0 confirms every token.
    """
    if feedback.judges_tokens:
        rest, mentions = feedback.judges_all, task.mentions(decision, feedback)
    else:
        rest, mentions = task.observed_loss(decision, feedback) == 0, {}
    verdict = RIGHT if rest else UNJUDGED
    shown = task.answers(decision.output)
    said = (mentions.get(at, (verdict, answer)) for at, answer in enumerate(shown))
    return [(CORRECTED if verdict == REMOVED else verdict, answer) for verdict, answer in said]
