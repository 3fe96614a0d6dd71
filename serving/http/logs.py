"""The form of the server's log lines: text or JSON, each with its time and level."""

import json
import logging
from datetime import UTC, datetime


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{_time_of(record)} {record.levelname} {super().format(record).removeprefix('warning: ')}"


class JsonFormatter(logging.Formatter):
    """A record's `fields`, given as an extra, become keys."""

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage().removeprefix("warning: ")
        line = {"time": _time_of(record), "level": record.levelname.lower(), "message": message}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "fields", {}))


def configure_logs(level: str, log_format: str) -> None:
    """Write this process's log to standard error. Libraries stay at warnings: their debug lines hold URLs and keys."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    handler.setLevel(level.upper())
    logging.getLogger().handlers = [handler]
    logging.captureWarnings(True)
    own = logging.getLogger("sayso")
    own.handlers = []
    own.setLevel(level.upper())


def _time_of(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
