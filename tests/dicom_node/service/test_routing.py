from pathlib import Path

import pytest
from pydicom import Dataset, uid

from dicom_node.config import parse_config
from dicom_node.service.routing import route

CONFIG = """
peers = [
  { ae_title = "PACS", host = "127.0.0.1", port = 1, send_results = true },
  { ae_title = "LAB", host = "127.0.0.1", port = 2, objects = "sr" },
]
[[rules]]
name = "legs"
match = { BodyPartExamined = ["LEG", "FOOT"], StationName = "room [2]*" }
action = "skip"
[[rules]]
name = "research"
called_ae = "RESEARCH"
send_to = "LAB"
include_stills = true
[[rules]]
name = "derived"
calling_ae = "CATH?"
match = { ImageType = "DERIVED", ProtocolName = "" }
send_to = []
"""
STILL = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
DERIVED = {"ImageType": ["DERIVED", "PRIMARY"]}


@pytest.mark.parametrize(
    ("attributes", "titles", "expected"),
    [
        ({}, "A B", ["PACS"]),
        ({"BodyPartExamined": "FOOT", "StationName": "ROOM [2] east"}, "A RESEARCH", "'legs'"),
        ({"BodyPartExamined": "FOOT", "StationName": "ROOM 2"}, "A B", ["PACS"]),
        ({}, "A RESEARCH", ["LAB"]),
        (DERIVED, "CATH1 B", []),
        (DERIVED, "CATH12 B", ["PACS"]),
        (DERIVED | {"ProtocolName": "Coro"}, "CATH1 B", ["PACS"]),
        (STILL, "A B", "a still"),
        (STILL, "A RESEARCH", ["LAB"]),
        (STILL | {"ManufacturerModelName": "angionode"}, "A RESEARCH", "this product made"),
        ({"SOPClassUID": uid.CTImageStorage}, "A RESEARCH", "CT Image"),
        ({"NumberOfFrames": 100_000}, "A B", "too long"),
    ],
)
def test_the_first_rule_that_matches_decides(attributes, titles, expected):
    header = Dataset()
    header.update({"SOPClassUID": uid.XRayAngiographicImageStorage, "Modality": "XA"} | attributes)
    chosen = route(parse_config(CONFIG, Path("test.toml")), header, *titles.split())
    if isinstance(expected, str):
        assert expected in chosen.skip_reason
    else:
        assert (chosen.skip_reason, list(chosen.destinations)) == (None, expected)
