"""Exchanges messages with a worker. A frame is its payload's length, five unused bytes, and the payload as JSON."""

from __future__ import annotations

import json
import os
from _thread import allocate_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]

HEADER_BYTES = 9
READ_BYTES = 1 << 16
POLL_SECONDS = 0.01
STOPPED = {"error": "the worker has stopped", "kind": "StateError"}


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self.outgoing = outgoing
        self.marker: tuple[int, bytes] | None = None
        """What to write to the process's output with each message, so that the worker knows which output came first."""
        self.pid = os.getpid()
        self.unread = bytearray()
        self.reading = allocate_lock()
        self.writing = allocate_lock()
        self.questions = 0
        self.answers: dict[int, Message] = {}
        self.commands: list[Message] = []

    @property
    def is_own(self) -> bool:
        """False in a forked child, which must leave the channel to its parent."""
        return os.getpid() == self.pid

    def send(self, message: Message) -> None:
        if not self.is_own:
            # The user's code forked, and its child has returned from it too.
            os._exit(0)
        payload = json.dumps(message).encode()
        with self.writing:
            if self.marker:
                write_all(*self.marker)
            write_all(self.outgoing, len(payload).to_bytes(4, "little") + bytes(HEADER_BYTES - 4) + payload)

    def receive(self) -> Message | None:
        """Returns the next command, or `None` once the worker has closed the channel."""
        while not self.commands:
            if not self.read_next():
                return None
        return self.commands.pop(0)

    def ask(self, request: Message) -> Message:
        """Sends a call of State and waits for its answer."""
        return self.answer_to(self.question({"type": "state", "request": request}))

    def question(self, message: Message) -> int:
        """Sends a message that the worker answers, and returns its number."""
        with self.writing:
            self.questions += 1
            number = self.questions
        self.send({**message, "id": number})
        return number

    def answer_to(self, number: int) -> Message:
        """Waits for an answer. Several threads may wait at once."""
        while number not in self.answers:
            if not self.read_next(number):
                return STOPPED
        return self.answers.pop(number)

    def poll(self, number: int) -> Message | None:
        """Returns an answer if it has arrived."""
        import select

        while number not in self.answers and (self.unread or select.select([self.incoming], [], [], 0)[0]):
            if not self.read_next(number):
                return STOPPED
        return self.answers.pop(number, None)

    def read_next(self, awaited: int | None = None) -> bool:
        """Reads one message, or gives another thread a moment to. Returns false at the end of the channel."""
        if not self.reading.acquire(timeout=POLL_SECONDS):
            return True
        try:
            if awaited in self.answers or (awaited is None and self.commands):
                return True
            unread = self.unread
            while len(unread) < (end := HEADER_BYTES + int.from_bytes(unread[:4], "little")):
                chunk = os.read(self.incoming, READ_BYTES)
                if not chunk:
                    return False
                unread += chunk
            message = json.loads(unread[HEADER_BYTES:end])
            del unread[:end]
            if message["type"] == "answer":
                self.answers[message["id"]] = message
            else:
                self.commands.append(message)
            return True
        except ConnectionResetError:
            return False
        finally:
            self.reading.release()
