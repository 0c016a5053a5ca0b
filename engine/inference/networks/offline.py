"""What we use of ultralytics, imported so that it reaches no network and leaves nothing behind."""

import os
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch  # noqa: F401  # First, or ultralytics would limit it to one thread.
from PIL import Image

__all__ = [
    "ROOT",
    "YAML",
    "VarifocalLoss",
    "crop_mask",
    "initialize_weights",
    "parse_model",
    "v8DetectionLoss",
    "v8SegmentationLoss",
]

# Offline, it neither probes the network nor reports analytics or crashes.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

# Importing it writes a settings file, changes how arrays print, stops OpenCV's threads, and makes
# Pillow answer a file that it cannot read by trying to install a plugin.
_threads, _open_image = cv2.getNumThreads(), Image.open
with TemporaryDirectory() as os.environ["YOLO_CONFIG_DIR"], np.printoptions():
    from ultralytics.nn.tasks import parse_model
    from ultralytics.utils import ROOT, YAML
    from ultralytics.utils.loss import VarifocalLoss, v8DetectionLoss, v8SegmentationLoss
    from ultralytics.utils.ops import crop_mask
    from ultralytics.utils.torch_utils import initialize_weights
del os.environ["YOLO_CONFIG_DIR"]
cv2.setNumThreads(_threads)
Image.open = _open_image
