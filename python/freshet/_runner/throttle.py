"""A function's calls of `ctx.throttle`. The worker gives the turns, and holds each until the function has had it."""

from __future__ import annotations

import sys

from freshet._errors import TaskError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Lock
    from collections.abc import Callable, Coroutine
    from typing import Any

    from freshet._runner.channel import Channel, Message

FIRST_POLL_SECONDS = 0.001
POLL_SECONDS = 0.02


def running_loop() -> AbstractEventLoop | None:
    asyncio = sys.modules.get("asyncio")
    return asyncio._get_running_loop() if asyncio else None


async def nothing() -> None:
    pass


def no_throttle(_: str) -> Any:
    """Stands in for `throttle` where no rate is kept."""
    return nothing() if running_loop() else None


class Throttle:
    def __init__(self, channel: Channel, is_current: Callable[[], bool]) -> None:
        self.channel = channel
        self.is_current = is_current
        self.outer_loop = running_loop()
        """A test may call `run_graph` inside a loop, which does not make the graph's plain functions coroutines."""
        self.unawaited = 0
        self.locks: dict[tuple[AbstractEventLoop, str], Lock] = {}

    def __call__(self, pool: str) -> Coroutine[Any, Any, None] | None:
        if not isinstance(pool, str):
            raise TaskError('ctx.throttle takes the name of a pool, as in ctx.throttle("api")')
        if not self.channel.is_own:
            raise TaskError("only the task's own process can call ctx.throttle; use threads, or call it before forking")
        loop = running_loop()
        if loop and loop is not self.outer_loop:
            self.unawaited += 1
            return self.wait_in(loop, pool)
        number = self.ask(pool)
        self.use(number, self.channel.answer_to(number))
        return None

    def check_awaited(self) -> None:
        if self.unawaited:
            raise TaskError('it did not wait for ctx.throttle; in async code, write await ctx.throttle("api")')

    def ask(self, pool: str) -> int:
        if not self.is_current():
            raise TaskError("ctx.throttle was called after its task had ended")
        return self.channel.question({"type": "throttle", "pool": pool})

    def use(self, number: int, answer: Message) -> None:
        if "error" in answer:
            raise TaskError(answer["error"])
        self.channel.send({"type": "used", "id": number})

    async def wait_in(self, loop: AbstractEventLoop, pool: str) -> None:
        """Waits without blocking the loop, which must send the requests of earlier turns. One call polls at a time."""
        import asyncio

        self.unawaited -= 1
        async with self.locks.setdefault((loop, pool), asyncio.Lock()):
            number, waited = self.ask(pool), 0.0
            try:
                while (answer := self.channel.poll(number)) is None:
                    seconds = min(POLL_SECONDS, max(FIRST_POLL_SECONDS, waited / 50))
                    await asyncio.sleep(seconds)
                    waited += seconds
            except asyncio.CancelledError:
                self.channel.send({"type": "used", "id": number})
                raise
            self.use(number, answer)
