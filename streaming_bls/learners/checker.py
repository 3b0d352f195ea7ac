"""`Checker`, which tells what feedback a learner could use without building one."""

from streaming_bls.events.decision import Decision
from streaming_bls.events.feedback import Feedback
from streaming_bls.learners.base import Learner
from streaming_bls.spec import Spec
from streaming_bls.tasks import build_task


class Checker:
    def __init__(self, kind: type[Learner], spec: Spec) -> None:
        self.spec, self._kind, self._task = spec, kind, build_task(spec)
        self.imitates = kind.can_imitate(spec)

    def check_feedback(self, decision: Decision, feedback: Feedback) -> None:
        self._kind.check_learnable(self._task, decision, feedback)
