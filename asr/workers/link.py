"""Calls in both directions between two of our processes, as pickles over a socket."""

import asyncio
import io
import itertools
import pickle
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from asr.core.errors import SaysoError

LENGTH_BYTES = 8

Send = Callable[[Any], Awaitable[None]]


class Link:
    """One side's end. `methods` has the coroutines that the other side may call."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, methods: object) -> None:
        self.is_open = True
        self._reader, self._writer, self._methods = reader, writer, methods
        self._numbers = itertools.count()
        self._asked: dict[int, tuple[asyncio.Future[Any], Send | None]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._make_error: Callable[[], Exception] | None = None

    async def call(self, method: str, *arguments: Any, on_item: Send | None = None) -> Any:
        """Return the method's result, or raise its error. Cancelling this cancels the method.

        With `on_item`, the method's first argument is a `Send`, which returns once `on_item` has taken the item.
        """
        if self._make_error:
            raise self._make_error()
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        self._write("call", number, method, arguments, on_item is not None)
        self._asked[number] = answer, on_item
        try:
            return await answer
        except asyncio.CancelledError:
            self._write("cancel", number)
            raise
        finally:
            del self._asked[number]

    def tell(self, method: str, *arguments: Any) -> None:
        """Call a method, and wait for nothing."""
        self._write("call", next(self._numbers), method, arguments, False)

    async def serve(self) -> None:
        """Handle what the other side sends, until it ends."""
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    size_bytes = int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
                    self._handle(pickle.loads(await self._reader.readexactly(size_bytes)))
        finally:
            self.is_open = False
            self._writer.close()
            for task in self._answering.values():
                task.cancel()

    def fail_calls(self, make_error: Callable[[], Exception]) -> None:
        """End the calls that have no answer yet, and all later ones."""
        self._make_error = make_error
        for answer, _ in self._asked.values():
            if not answer.done():
                answer.set_exception(make_error())

    def _handle(self, message: tuple[Any, ...]) -> None:
        match message:
            case "call", number, method, arguments, sends_items:
                given = (partial(self.call, "item", number), *arguments) if sends_items else arguments
                self._answering[number] = task = asyncio.create_task(self._answer(number, method, given))
                task.add_done_callback(lambda _: self._answering.pop(number))
            case "cancel", number if number in self._answering:
                self._answering[number].cancel()
            case "result", number, result if answer := self._awaited(number):
                answer.set_result(result)
            case "error", number, error if answer := self._awaited(number):
                answer.set_exception(error)

    def _awaited(self, number: int) -> asyncio.Future[Any] | None:
        answer, _ = self._asked.get(number, (None, None))
        return answer if answer and not answer.done() else None

    async def _answer(self, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            function = self._take_item if method == "item" else getattr(self._methods, method)
            self._write("result", number, await function(*arguments))
        except Exception as error:
            self._write("error", number, error)

    async def _take_item(self, number: int, item: Any) -> None:
        _, on_item = self._asked.get(number, (None, None))
        if on_item:
            await on_item(item)

    def _write(self, *message: Any) -> None:
        if self.is_open and not self._writer.is_closing():
            _Pickler(data := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(message)
            self._writer.write(data.tell().to_bytes(LENGTH_BYTES) + data.getbuffer())


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send a library's error as text, with its traceback. Its own class may need torch, or not unpickle at all."""
        is_plain = isinstance(value, SaysoError) or (
            isinstance(value, OSError) and type(value).__module__ == "builtins"
        )
        if not isinstance(value, Exception) or is_plain:
            return NotImplemented
        return RuntimeError, (repr(value),), {"__notes__": ["".join(traceback.format_exception(value))]}
