"""The interface of the event log, which SQLite and Kafka both implement."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Self, get_args

from streaming_bls.errors import StreamingBlsError

Topic = Literal["decisions", "feedback", "journal", "rejected"]
TOPICS: tuple[Topic, ...] = get_args(Topic)
Offsets = dict[int, int]  # For each partition, the offset of the next record.

MAX_RECORD_BYTES = 64 * 2**20
TIMEOUT_S = 5.0


class LogUnavailableError(StreamingBlsError):
    """The log is down, slow or full. An append that raises this may still have happened."""


class Record(NamedTuple):
    """`time_ms` is when the log took the record, by the log's clock. A tombstone has no value."""

    partition: int
    offset: int
    time_ms: int
    value: bytes | None


class Gap(NamedTuple):
    """Records that were deleted before they were read."""

    partition: int
    start: int
    end: int


class Reader(ABC):
    """Reads every partition of one topic, each in order. One thread uses it at a time."""

    def __init__(self, offsets: Mapping[int, int]) -> None:
        self.offsets: Offsets = dict(offsets)
        self.gaps: list[Gap] = []  # For the caller to report and clear.

    @abstractmethod
    def poll(self, wait_s: float) -> list[Record]:
        """The next few megabytes of records; none if `wait_s` passes first."""

    @abstractmethod
    def include(self, partitions: Offsets) -> None:
        """Also read those of `partitions` that are new, from their start."""

    @abstractmethod
    def close(self) -> None: ...

    def reached(self, ends: Offsets) -> bool:
        return all(self.offsets.get(partition, 0) >= end for partition, end in ends.items())

    def read_to(self, ends: Offsets) -> Iterator[list[Record]]:
        """Poll until `ends`, which came from `EventLog.ends`. It may read past them."""
        self.include(ends)
        while not self.reached(ends):
            before = dict(self.offsets)
            if records := self.poll(TIMEOUT_S):
                yield records
            elif self.offsets == before:
                raise LogUnavailableError("the log does not give the records that it holds")


class EventLog(ABC):
    """The four topics of one loop. Threads may share it. Any call may raise LogUnavailableError."""

    @abstractmethod
    def create(self) -> None:
        """Make the topics that are missing."""

    @abstractmethod
    def identity(self) -> str:
        """A name for this journal that no other has, not even one made in its place."""

    @abstractmethod
    def append(self, topic: Topic, values: Sequence[bytes], timeout_s: float = TIMEOUT_S) -> Record:
        """Store one or more records durably in partition 0, and return the last.

        A call costs far more than a byte does, so batch. A retry inside it may repeat a record.
        """

    @abstractmethod
    def ends(self, *topics: Topic) -> list[Offsets]:
        """For each topic, the offsets that follow everything acknowledged before this call."""

    @abstractmethod
    def reader(self, topic: Topic, offsets: Mapping[int, int] | None = None) -> Reader:
        """Read from `offsets`. A partition not named there is read from its oldest record."""

    @abstractmethod
    def offsets_at(self, topic: Topic, time_ms: int) -> Offsets:
        """Where the records from a time onwards begin."""

    @abstractmethod
    def prune(self, topic: Topic, before_ms: int) -> None:
        """Delete the records older than a time."""

    @abstractmethod
    def report_progress(self, topic: Topic, offsets: Offsets) -> None:
        """Tell lag monitors how far the loop has read. The loop never reads this back."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
