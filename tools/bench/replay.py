"""Replays the work and dependencies of a `train --trace` file on any number of threads.

Its figures are modelled: every task takes the time that it took in the trace, and every barrier 10 µs.
It knows nothing of shared caches, memory bandwidth or NUMA. docs/threads.md says how to record a trace.
"""

from __future__ import annotations

import argparse
import heapq
import json
import statistics
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

BARRIER_US = 10.0
# Replayed but not counted: they fill the shuffle buffer, and touch all memory for the first time.
WARM_UP_STEPS = 3
# What a thread does next: work for so many microseconds, or sleep until something changes.
Actions = Iterator[float | None]


@dataclass
class Span:
    kind: str
    id: int
    name: str
    start: float
    end: float
    children: list[Span] = field(default_factory=list)


class Trace:
    def __init__(self, path: Path) -> None:
        file = json.loads(path.read_text())
        self.threads: int = file["otherData"]["threads"]
        self.tasks: dict[int, list[Span]] = defaultdict(list)
        self.jobs: dict[int, Span] = {}
        stacks: dict[int, list[Span]] = defaultdict(list)
        # A span is written when it ends, so its children are on top of its thread's stack.
        for event in file["traceEvents"]:
            span = Span(
                event["cat"], event["args"]["id"], event["name"], event["ts"], event["ts"] + event["dur"]
            )
            stack = stacks[event["tid"]]
            while stack and stack[-1].start >= span.start and stack[-1].end > span.start:
                span.children.append(stack.pop())
            span.children.reverse()
            stack.append(span)
            if span.kind == "task":
                self.tasks[span.id].append(span)
            elif span.kind == "job":
                self.jobs[span.id] = span
        for tasks in self.tasks.values():
            tasks.sort(key=lambda task: task.start)
        spans = max(stacks.values(), key=lambda spans: sum(span.kind == "step" for span in spans), default=[])
        steps = [index for index, span in enumerate(spans) if span.kind == "step"]
        if len(steps) < 2:
            raise SystemExit(f"{path} holds no whole step; train for longer")
        for _ in range(min(WARM_UP_STEPS, len(steps) - 2)):
            spans[steps.pop(0)].kind = "warm-up"
        self.steps = len(steps) - 1
        self.step_us = (spans[steps[-1]].start - spans[steps[0]].start) / self.steps
        self.main = Span("main", 0, "the training thread, alone", spans[0].start, 0, spans[: steps[-1] + 1])
        self.main.end = self.main.children[-1].end


@dataclass
class Loop:
    unclaimed: deque[Span]
    unfinished: int


class Replay:
    """The rules of src/team: loops before jobs, tasks in order, and work while waiting for a job."""

    def __init__(self, trace: Trace, threads: int) -> None:
        self.trace = trace
        self.barrier_us = BARRIER_US if threads > 1 else 0.0
        self.barriers = 0
        self.work_us: dict[str, float] = defaultdict(float)
        self.loops: deque[Loop] = deque()
        self.queue: deque[int] = deque()
        self.begun: set[int] = set()
        self.done: set[int] = set()
        self.now = 0.0
        self.step_times: list[float] = []
        self.sleeping: list[int] = list(range(1, threads))
        self.ready = [(0.0, 0)]
        actions = [self.run(trace.main, in_job=False), *(self.worker() for _ in range(1, threads))]
        while len(self.step_times) <= trace.steps:
            self.now, thread = heapq.heappop(self.ready)
            if (time := next(actions[thread], None)) is None:
                self.sleeping.append(thread)
            else:
                heapq.heappush(self.ready, (self.now + time, thread))

    @property
    def step_us(self) -> float:
        return (self.step_times[-1] - self.step_times[0]) / self.trace.steps

    @property
    def median_step_us(self) -> float:
        """One task that the host interrupts holds up its whole step, which moves the mean but not this."""
        return statistics.median(end - start for start, end in pairwise(self.step_times))

    @property
    def step_work_us(self) -> float:
        return sum(self.work_us.values()) / self.trace.steps

    def wake(self) -> None:
        while self.sleeping:
            heapq.heappush(self.ready, (self.now, self.sleeping.pop()))

    def run(self, span: Span, in_job: bool) -> Actions:
        """A span's own time is work. That of a loop or a wait within it is replayed."""
        at = span.start
        for child in [*span.children, Span("end", 0, "", span.end, span.end)]:
            work = max(child.start - at, 0.0)
            self.work_us[span.name] += work if self.step_times else 0.0
            yield work
            at = child.end
            if child.kind == "step":
                self.step_times.append(self.now)
            elif child.kind == "loop":
                yield from self.run_loop(self.trace.tasks[child.id], in_job)
            elif child.kind == "spawn":
                self.queue.insert(0 if child.name == "spawn first" else len(self.queue), child.id)
                self.wake()
            elif child.kind == "wait":
                yield from self.run_job(child.id)
                while child.id not in self.done:
                    yield from [None] if in_job else self.work_once()

    def run_loop(self, tasks: list[Span], in_job: bool) -> Actions:
        loop = Loop(deque(tasks), len(tasks))
        self.loops.append(loop)
        self.barriers += bool(self.step_times) and not in_job
        self.wake()
        yield from self.help(loop, in_job)
        while loop.unfinished:
            yield None
        yield self.barrier_us

    def help(self, loop: Loop, in_job: bool) -> Actions:
        while loop.unclaimed:
            yield from self.run(loop.unclaimed.popleft(), in_job)
            loop.unfinished -= 1
            if not loop.unfinished:
                self.wake()

    def run_job(self, job: int) -> Actions:
        if job not in self.begun:
            self.begun.add(job)
            if job in self.trace.jobs:
                yield from self.run(self.trace.jobs[job], in_job=True)
            self.done.add(job)
            self.wake()

    def work_once(self) -> Actions:
        while self.loops and not self.loops[0].unclaimed:
            self.loops.popleft()
        if self.loops:
            yield from self.help(self.loops[0], in_job=False)
        elif self.queue:
            yield from self.run_job(self.queue.popleft())
        else:
            yield None

    def worker(self) -> Actions:
        while True:
            yield from self.work_once()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--threads", type=int, help="default: those that the trace's tasks were cut for")
    parser.add_argument(
        "--alone", type=Path, help="a trace of the same job with --threads 1, to compare with"
    )
    args = parser.parse_args()
    if args.threads is not None and args.threads < 1:
        parser.error("--threads must be at least 1")
    trace = Trace(args.trace)
    threads = args.threads or trace.threads
    replay = Replay(trace, threads)
    alone_us = Replay(Trace(args.alone), 1).step_work_us if args.alone else replay.step_work_us
    print(f"traced: {trace.steps} steps of {trace.step_us:,.0f} µs, cut for {trace.threads} threads")
    barriers, work = replay.barriers / trace.steps, replay.step_work_us / alone_us
    print(f"modelled on {threads} threads: a step of {replay.step_us:,.0f} µs, with {barriers:.1f} barriers")
    print(f"modelled speed-up: {alone_us / replay.step_us:.1f}, for {work:.2f} times the work")
    for name, time in sorted(replay.work_us.items(), key=lambda item: -item[1]):
        print(f"{time / trace.steps:12,.0f} µs a step  {name}")


if __name__ == "__main__":
    main()
