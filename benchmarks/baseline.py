"""What every speed is compared with: the ODySSeI paper's networks on a frame with two lesions."""

import statistics
import time
from collections.abc import Callable


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median wall-clock time, after one run to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def odyssei(device: str = "cpu") -> Callable[[], object]:
    """YOLO11m at 512 px, then DeepLabv3+ ResNet-101 at stride 8 on two 256 px crops, in torch.

    Untrained weights take the same time as trained ones.
    """
    import torch

    from engine.inference import networks

    detector = networks.build("yolo", scale="m").to(device).eval()
    segmenter = networks.build("deeplab", encoder="resnet101").to(device).eval()
    frame, crops = torch.randn(1, 1, 512, 512), torch.randn(2, 1, 256, 256)

    @torch.inference_mode()
    def run() -> object:
        return [x.cpu() for x in (*detector(frame.to(device)), *segmenter(crops.to(device)))]

    return run
