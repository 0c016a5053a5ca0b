from dicom_node.terminal import counted


def test_a_noun_agrees_with_its_count():
    said = [counted(*x) for x in ((1, "study"), (0, "study"), (2, "day"), (1200, "row"))]
    assert said == ["1 study", "0 studies", "2 days", "1,200 rows"]
