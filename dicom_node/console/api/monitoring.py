"""Health, readiness and Prometheus metrics. They need no sign-in, and hold no patient data."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.console.throughput import HOURS, TIMED_JOBS, throughput
from dicom_node.console.visit import Visit, Visitor
from storage.queue.states import OPEN_DELIVERIES
from storage.schema import now

router = APIRouter(tags=["Monitoring"], default_response_class=PlainTextResponse)


@router.get("/healthz")
async def health() -> str:
    """200 while the process answers."""
    return "ok\n"


@router.get("/readyz")
def readiness(visit: Visit, response: Response) -> str:
    """200 when the node can take a run and analyse it; else 503 and the reason."""
    problem = _why_not_ready(visit)
    response.status_code = 503 if problem else 200
    return f"{problem or 'ready'}\n"


@router.get("/metrics")
def metrics(visit: Visit) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(_Metrics(visit)), media_type="text/plain; version=0.0.4")


def _why_not_ready(visit: Visitor) -> str | None:
    try:
        return visit.node.why_not_ready()
    except (SQLAlchemyError, OSError):
        return "the database or the data folder cannot be read"


@dataclass
class _Metrics(Collector):
    visit: Visitor

    def collect(self) -> Iterator[Metric]:
        """A series that has nothing to count reads 0, as no alert fires on one that is absent."""
        yield GaugeMetricFamily("angionode_ready", "As /readyz.", not _why_not_ready(self.visit))
        with suppress(SQLAlchemyError, OSError):
            yield from self._of_store()

    def _of_store(self) -> Iterator[Metric]:
        status = self.visit.operations.status()
        counted = "Objects received, analysed, sent and so on, over all restarts and retries."
        events = CounterMetricFamily("angionode_events", counted, labels=["event"])
        for name, count in status.totals.items():
            events.add_metric([name], count)
        yield events
        yield _gauges("jobs", "Open jobs.", ["state"], {(k,): n for k, n in status.jobs.items()})
        peers = status.peers.items()
        waiting = {(name, k): getattr(peer, k) for name, peer in peers for k in OPEN_DELIVERIES}
        yield _gauges("deliveries", "Open deliveries.", ["peer", "state"], waiting)
        callers_only = {peer.name for peer in self.visit.node.config.peers if not peer.is_reachable}
        called = {(name,): peer for name, peer in peers if name not in callers_only}
        up = {key: bool(peer.reached_at and not peer.problem) for key, peer in called.items()}
        yield _gauges("peer_up", "Whether it answers, and takes what it is sent.", ["peer"], up)
        waits = {key: _seconds_since(peer.waiting_since) for key, peer in called.items()}
        yield _gauges("oldest_delivery_seconds", "The longest wait for a peer.", ["peer"], waits)
        workers = {
            (node.name, about["model"] or "", about["device"] or ""): about["workers"]
            for node in status.nodes
            for about in [node.details]
        }
        yield _gauges("workers", "Workers with a model.", ["node", "model", "device"], workers)
        for name, meaning, value in (
            ("oldest_queued_seconds", "The longest wait.", _seconds_since(status.oldest_queued_at)),
            (
                "median_job_seconds",
                f"Arrival to result, over the last {TIMED_JOBS} jobs within {HOURS} hours.",
                throughput(self.visit.store).median_s,
            ),
            ("disk_free_bytes", "Free on the data folder's disk.", status.disk_free_bytes),
            ("disk_size_bytes", "Size of the data folder's disk.", status.disk_total_bytes),
        ):
            yield GaugeMetricFamily(f"angionode_{name}", meaning, value or 0)


def _seconds_since(at: datetime | None) -> float:
    return max((now() - at).total_seconds(), 0) if at else 0


def _gauges(name: str, meaning: str, labels: list[str], values: Mapping) -> Metric:
    family = GaugeMetricFamily(f"angionode_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
