"""Waits for work that could not finish at once. Giving up cancels it."""

import asyncio
import os
from typing import TypeVar, cast

from ._native import Pending

T = TypeVar("T")


def wait(answer: T | Pending) -> T:
    if not isinstance(answer, Pending):
        return answer
    try:
        os.read(answer.fileno(), 1)
        return cast(T, answer.take())
    finally:
        answer.cancel()


async def wait_async(answer: T | Pending) -> T:
    if not isinstance(answer, Pending):
        return answer
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(answer.fileno(), ready.set)
        await ready.wait()
        return cast(T, answer.take())
    finally:
        answer.cancel()
        loop.remove_reader(answer.fileno())
