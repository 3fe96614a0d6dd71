"""A real `transcribe serve` process on a free loopback port."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

import httpx2
import openai
from prometheus_client.parser import text_string_to_metric_families

T = TypeVar("T")
SERVE = [sys.executable, "-c", "import sys, serving.cli; sys.exit(serving.cli.main())", "serve"]
ROOT = Path(__file__).parent.parent


def wait_for(condition: Callable[[], T], seconds: float = 60) -> T:
    """The first true value that `condition` gives. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after {seconds} s")
        time.sleep(0.02)
    return value


class Server:
    """`with Server("--model", "tiny") as server:` waits until it is healthy, and stops it at the end."""

    def __init__(
        self,
        *flags: object,
        api_key: str | None = None,
        environment: Mapping[str, str] | None = None,
        cwd: Path = ROOT,
        command: Sequence[str] = SERVE,
    ):
        self.api_key = api_key
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._folder = tempfile.TemporaryDirectory(prefix="sayso-server-", ignore_cleanup_errors=True)
        self._log_file, self.temp_folder = Path(self._folder.name, "log"), Path(self._folder.name, "temp")
        self.temp_folder.mkdir()
        variables = {name: value for name, value in os.environ.items() if not name.startswith("TRANSCRIBE_")}
        variables |= {"TMPDIR": str(self.temp_folder), **({"TRANSCRIBE_API_KEY": api_key} if api_key else {})}
        with self._log_file.open("w") as log:
            command = [*command, "--host", "127.0.0.1", "--port", "0", *map(str, flags)]
            self.process = subprocess.Popen(
                command, cwd=cwd, env=variables | dict(environment or {}), stdout=log, stderr=log
            )
        self.url = self._while_running(lambda: re.search(r"Listening on (\S+)\n", self.log))[1]
        self.http = httpx2.Client(base_url=self.url, headers=self.headers, timeout=120, trust_env=False)

    @property
    def log(self) -> str:
        return self._log_file.read_text()

    @property
    def temp_files(self) -> list[Path]:
        """Ours: libraries keep a few of their own there."""
        return list(self.temp_folder.glob("sayso-*"))

    def openai(self, **changes) -> openai.OpenAI:
        """The official client. It does not retry, and it checks each reply against its own types."""
        settings = {"api_key": self.api_key or "none", "max_retries": 0, "_strict_response_validation": True}
        http_client = httpx2.Client(timeout=120, trust_env=False)
        return openai.OpenAI(base_url=f"{self.url}/v1", http_client=http_client, **settings | changes)

    def deepgram(self, key: str | None = None):
        """Deepgram's own client, with every one of its addresses pointed here."""
        import httpx
        from deepgram import DeepgramClient, DeepgramClientEnvironment

        socket_url = self.url.replace("http", "ws")
        here = DeepgramClientEnvironment(base=self.url, production=socket_url, agent=socket_url, agent_rest=self.url)
        http_client = httpx.Client(timeout=120, trust_env=False)
        key = key or self.api_key or "none"
        return DeepgramClient(api_key=key, environment=here, httpx_client=http_client, max_retries=0)

    def metrics(self, key: str | None = None) -> dict[str, float]:
        """Each metric by its name without `sayso_`, summed over its labels."""
        reply = self.http.get("/metrics", headers={"Authorization": f"Bearer {key}"} if key else {})
        totals: dict[str, float] = {}
        for family in text_string_to_metric_families(reply.raise_for_status().text):
            for sample in family.samples:
                name = sample.name.removeprefix("sayso_")
                totals[name] = totals.get(name, 0) + sample.value
        return totals

    def is_idle(self) -> bool:
        metrics = self.metrics()
        busy = ("requests_active", "requests_queued", "realtime_sockets", "engine_waiting", "engine_running")
        return not any(metrics[name] for name in (*busy, "pages_used_bytes")) and not self.temp_files

    def wait_until_healthy(self) -> Self:
        self._while_running(lambda: self.http.get("/health").status_code == 200)
        return self

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self._folder.cleanup()

    def __enter__(self) -> Self:
        return self.wait_until_healthy()

    def __exit__(self, *exception: object) -> None:
        self.http.close()
        self.stop()

    def _while_running(self, condition: Callable[[], T]) -> T:
        """`wait_for`, with time enough to download a model."""

        def check() -> T:
            assert self.process.poll() is None, "the server has ended"
            return condition()

        try:
            return wait_for(check, 600)
        except BaseException as error:
            error.add_note(self.log)
            self.stop()
            raise
