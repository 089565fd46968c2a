"""Work that runs once, however many requests wait for it."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_running: set["asyncio.Task[Any]"] = set()  # the loop holds a task only weakly


def share(work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    """Start a task that may end with nobody waiting for it, or for its error."""
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_finish)
    return task


def _finish(task: "asyncio.Task[Any]") -> None:
    _running.discard(task)
    has_failed(task)


def has_failed(task: "asyncio.Task[Any]") -> bool:
    return task.done() and (task.cancelled() or task.exception() is not None)


async def join(task: "asyncio.Task[T]") -> T:
    """Its result. One waiter's hang-up does not stop it for the others."""
    if not task.done():
        await asyncio.wait([task])
    return task.result()
