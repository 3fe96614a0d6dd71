"""Prometheus metrics."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from asr import Transcript

if TYPE_CHECKING:
    from serving.http.service import Service

BUCKET_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 1.5, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics(Collector):
    def __init__(self, service: "Service") -> None:
        self._service = service
        self.registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"sayso_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"sayso_{name}", meaning, labels, registry=registry, buckets=BUCKET_SECONDS)

        self.requests = counter("requests", "Requests and sockets that have ended", "route", "status")
        self.request_seconds = histogram("request_seconds", "From a request's headers to its last byte", "route")
        self.queue_seconds = histogram("queue_seconds", "From the end of an upload to its turn")
        self.turn_seconds = histogram("realtime_turn_seconds", "From a commit to its transcript")
        self._audio_seconds = counter("audio_seconds", "Audio transcribed", "model")
        self._warnings = counter("warnings", "Warnings in transcripts", "code")
        ProcessCollector(registry=registry)
        registry.register(self)

    def count(self, transcript: Transcript, start_seconds: float = 0.0) -> None:
        self._audio_seconds.labels(transcript.model).inc(max(0, transcript.duration - start_seconds))
        for notice in transcript.warnings:
            self._warnings.labels(notice.code).inc()

    def collect(self) -> Iterator[Metric]:
        """Yield the figures that are read at the moment of asking."""
        places, transcriber = self._service.places, self._service.loaded
        active = sum(place.is_active() for place in places)
        gauges = [
            ("requests_active", "Recordings being transcribed", active),
            ("requests_queued", "Requests uploading or waiting", len(places) - active),
            ("realtime_sockets", "Open realtime connections", self._service.sockets),
        ]
        counters = []
        if transcriber:
            engine = transcriber.status()
            gauges += [
                ("engines_loaded", "Engines that have their models in memory", engine.engines),
                ("engine_waiting", "Windows waiting for the engine", engine.waiting_requests),
                ("engine_running", "Windows in the engine", engine.running_requests),
                ("pages_used_bytes", "KV pages held by windows in progress", engine.used_page_bytes),
                ("pages_budget_bytes", "Memory for KV pages", transcriber.memory.page_bytes),
                ("encoder_cache_bytes", "Encoder outputs kept of finished clips", engine.encoder_cache_bytes),
            ]
            counters = [
                ("engine_restarts", "Worker processes that died and were replaced", engine.restarts),
                ("encoder_runs", "Encoder passes", engine.encoder_runs),
                ("encoder_cache_hits", "Encoder passes that the cache saved", engine.encoder_cache_hits),
                ("preemptions", "Windows that lost their pages to others", engine.preemptions),
                ("retries", "Windows decoded again after a failed check", engine.retries),
            ]
        yield from (GaugeMetricFamily(f"sayso_{name}", meaning, value) for name, meaning, value in gauges)
        yield from (CounterMetricFamily(f"sayso_{name}", meaning, value) for name, meaning, value in counters)
