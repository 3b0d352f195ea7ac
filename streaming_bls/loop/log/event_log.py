"""The interface of the event log, which SQLite and Kafka both implement."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Self, get_args

from streaming_bls.errors import StreamingBlsError

Topic = Literal["decisions", "feedback", "journal", "rejected"]
TOPICS: tuple[Topic, ...] = get_args(Topic)
Offsets = dict[int, int]  # For each partition, the offset of the next record.

MAX_RECORD_BYTES = 64 * 2**20
# What every broker takes: Kafka's default limit is 1 MiB, and that of Event Hubs a little less.
PORTABLE_RECORD_BYTES = 960 * 1024
TIMEOUT_S = 5.0
# A record gets its time a moment before it can be read, and brokers' clocks differ.
CLOCK_MARGIN_MS = 250
NO_IDENTITY = "None"  # Of a topic on a broker that has no topic ids, as snapshots store it.
WARNINGS = ("replication", "retention", "deletion", "timestamps", "unchecked", "topic_replaced")
logger = logging.getLogger(__name__)


class LogUnavailableError(StreamingBlsError):
    """The log is down, slow or full. An append that raises this may still have happened."""


class Record(NamedTuple):
    """`time_ms` is when the log took the record, by the log's clock. A tombstone has no value."""

    partition: int
    offset: int
    time_ms: int
    value: bytes | None
    pieces: int = 1  # The offsets that it took. `offset` is the last of them.


class Gap(NamedTuple):
    """A reader that was at `start` had to go on from `end`.

    Forwards, records were deleted before they were read. Backwards, the log has lost its tail.
    """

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

    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}  # What puts the loop at risk, by kind.

    def warn(self, kind: str, message: str) -> None:
        if self.warnings.get(kind) != message:
            logger.warning("%s", message)
            self.warnings = self.warnings | {kind: message}  # Other threads read it.

    @abstractmethod
    def create(self) -> None:
        """Make the topics that are missing, and `check` them all."""

    @abstractmethod
    def check(self) -> None:
        """Mend the topics' settings where that is allowed, and `warn` of the rest."""

    @abstractmethod
    def identities(self) -> dict[Topic, str]:
        """For each topic, a name that no other has, not even one made in its place."""

    def identity(self) -> str:
        return self.identities()["journal"]

    @abstractmethod
    def append(self, topic: Topic, values: Sequence[bytes], timeout_s: float = TIMEOUT_S) -> Record:
        """Store one or more records durably in partition 0, and return the last.

        A call costs far more than a byte does, so batch. A retry inside it may repeat a record.
        A large record may be stored in pieces.
        """

    @abstractmethod
    def ends(self, *topics: Topic) -> list[Offsets]:
        """For each topic, the offsets that follow everything acknowledged before this call."""

    def written_ends(self, topic: Topic) -> Offsets:
        """Like `ends`, with the records that an open transaction still hides from readers."""
        return self.ends(topic)[0]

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


def is_replaced(stored: str, found: str) -> bool:
    """Whether two identities are known to be those of different topics."""
    return stored != found and NO_IDENTITY not in (stored, found)
