"""Health, readiness and Prometheus metrics. They need no sign-in, and hold no patient data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError

from dicom_node.console.throughput import throughput
from dicom_node.console.visit import Visit, Visitor
from storage.queue import nodes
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
    try:
        nodes.alive(visit.store)
        problem = visit.node.why_not_ready()
    except (SQLAlchemyError, OSError):
        problem = "the database or the data folder cannot be read"
    response.status_code = 503 if problem else 200
    return f"{problem or 'ready'}\n"


@router.get("/metrics")
def metrics(visit: Visit) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(_Metrics(visit)), media_type="text/plain; version=0.0.4")


@dataclass
class _Metrics(Collector):
    visit: Visitor

    def collect(self) -> Iterator[Metric]:
        status = self.visit.operations.status()
        events = CounterMetricFamily("angionode_events", "Since the first start.", labels=["event"])
        for name, count in status.totals.items():
            events.add_metric([name], count)
        yield events
        yield _gauges("jobs", "Open jobs.", ["state"], {(k,): n for k, n in status.jobs.items()})
        peers = status.peers.items()
        waiting = {(name, k): getattr(peer, k) for name, peer in peers for k in OPEN_DELIVERIES}
        yield _gauges("deliveries", "Open deliveries.", ["peer", "state"], waiting)
        up = {(name,): not peer.problem for name, peer in peers if peer.problem or peer.reached_at}
        yield _gauges("peer_up", "Whether the last call to the peer succeeded.", ["peer"], up)
        workers = {
            (node.name, node.details["model"] or "", node.details["device"] or ""): count
            for node in status.nodes
            if (count := node.details["workers"])
        }
        yield _gauges("workers", "Workers with a model.", ["node", "model", "device"], workers)
        waited = now() - (status.oldest_queued_at or now())
        for name, meaning, value in (
            ("ready", "As /readyz.", self.visit.node.why_not_ready() is None),
            ("oldest_queued_seconds", "The longest wait.", max(waited.total_seconds(), 0)),
            ("median_job_seconds", "Arrival to result.", throughput(self.visit.store).median_s),
            ("disk_free_bytes", "Free on the data folder's disk.", status.disk_free_bytes),
            ("disk_size_bytes", "Size of the data folder's disk.", status.disk_total_bytes),
        ):
            yield GaugeMetricFamily(f"angionode_{name}", meaning, value)


def _gauges(name: str, meaning: str, labels: list[str], values: Mapping) -> Metric:
    family = GaugeMetricFamily(f"angionode_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
