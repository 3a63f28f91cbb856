"""Named barriers and the cluster barrier, at which whole warps arrive."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from warpfuse.simulator.faults import Violation, require
from warpfuse.simulator.group import Blocked
from warpfuse.simulator.lanes import Lanes
from warpfuse.simulator.values import WARP, Array

if TYPE_CHECKING:
    from warpfuse.simulator.wave import Wave

NAMED_BARRIERS = 16
CLUSTER = -1  # In place of a named barrier's number.


@dataclass(eq=False)
class Meeting:
    """One use of a barrier, from its first arrival to its last."""

    number: int
    members: range  # The warps that may come.
    expected: int  # In threads; 0 for all members that have not exited.
    arrived: set[int] = field(default_factory=set)
    clock: Array | None = None
    over: bool = False
    votes: int = 0
    voters: int = 0


class Barriers:
    def __init__(self, wave: "Wave") -> None:
        self.wave = wave
        self.open: dict[tuple[int, int], Meeting] = {}  # By first member and number.
        # By whether it is the cluster's, then by warp: the meeting that the warp is to wait for.
        self.awaited: dict[bool, dict[int, Meeting]] = {False: {}, True: {}}
        self.notice_exits()

    def notice_exits(self) -> None:
        self.alive = set(self.wave.alive.in_any_world().distinct_warps.tolist())
        for meeting in list(self.open.values()):
            self.close_if_complete(meeting)

    def arrive(self, warp: int, number: int, expected: int, waits: bool) -> Meeting:
        wave = self.wave
        size = wave.warps * (wave.cluster_size if number == CLUSTER else 1)
        first = warp - warp % size
        if not (meeting := self.open.get((first, number))):
            require(number < NAMED_BARRIERS, f"there is no barrier {number}; a block has 0 to 15")
            require(expected % WARP == 0, f"a barrier counts whole warps, not {expected} threads")
            meeting = self.open[first, number] = Meeting(
                number, range(first, first + size), expected
            )
        awaited = self.awaited[number == CLUSTER]
        if warp in meeting.arrived or warp in awaited:
            cause = f"a warp arrives at {name(number)} again before it has completed"
            raise Violation(cause, threads=warp * WARP)
        if (expected or size * WARP) != (meeting.expected or size * WARP):
            cause = f"warps disagree on how many threads meet at {name(number)}"
            raise Violation(cause, threads=warp * WARP)
        meeting.arrived.add(warp)
        meeting.clock = wave.ordering.released(warp, meeting.clock)
        if waits:
            awaited[warp] = meeting
        self.close_if_complete(meeting)
        return meeting

    def missing(self, meeting: Meeting) -> int:
        """How many more warps must arrive."""
        if meeting.expected and meeting.expected != len(meeting.members) * WARP:
            return meeting.expected // WARP - len(meeting.arrived)
        if len(self.alive) == self.wave.blocks * self.wave.warps:
            return len(meeting.members) - len(meeting.arrived)
        return len(self.alive.intersection(meeting.members) - meeting.arrived)

    def close_if_complete(self, meeting: Meeting) -> None:
        if not self.missing(meeting):
            meeting.over = True
            del self.open[meeting.members.start, meeting.number]

    def blocked(self, lanes: Lanes, cluster: bool) -> Blocked | None:
        awaited = self.awaited[cluster]
        held = [w for w in lanes.distinct_warps.tolist() if w in awaited and not awaited[w].over]
        if not held:
            return None
        meeting = awaited[held[0]]
        return Blocked(
            warp_mask(lanes, held),
            lambda: f"{self.missing(meeting)} more warps at {name(meeting.number)}",
        )

    def leave(self, lanes: Lanes, cluster: bool) -> list[Meeting]:
        awaited, meetings = self.awaited[cluster], []
        for warp in lanes.distinct_warps.tolist() if awaited or cluster else []:
            if meeting := awaited.pop(warp, None):
                self.wave.ordering.acquire(warp, meeting.clock)
                meetings.append(meeting)
            require(meeting or not cluster, "a warp waits at the cluster barrier without arriving")
        return meetings


def name(number: int) -> str:
    return "the cluster barrier" if number == CLUSTER else f"barrier {number}"


def warp_mask(lanes: Lanes, warps: list[int]) -> Array:
    mask = np.zeros((1, *lanes.shape[:2], 1), bool)
    mask.put(warps, True)
    return mask
