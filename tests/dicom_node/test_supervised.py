import errno
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from dicom_node import supervised
from dicom_node.supervised import Child, ChildError
from harness.pacs import wait_until

EVALUATES = (sys.executable, "-c", "import dicom_node.supervised as s; s.serve(eval)")
PID = "__import__('os').getpid()"


def test_an_error_keeps_its_number_but_not_its_text_and_the_child_is_replaced():
    with closing(Child(EVALUATES)) as child:
        first = child.ask(PID)
        assert child.ask(PID) == first
        with pytest.raises(ChildError, match="raised FileNotFoundError") as raised:
            child.ask("open('Secret^Name')")
        assert (raised.value.errno, "Secret" in str(raised.value)) == (errno.ENOENT, False)
        assert child.ask(PID) != first


def test_a_child_tidies_up_once_no_question_follows(tmp_path):
    mark = tmp_path / "idle"
    touch = f"__import__('pathlib').Path({str(mark)!r}).touch"
    program = EVALUATES[2].replace("eval", f"eval, when_idle={touch}")
    with closing(Child((*EVALUATES[:2], program))) as child:
        first = child.ask(PID)
        wait_until(mark.exists)
        assert child.ask(PID) == first


def test_a_child_that_hangs_in_native_code_ends_with_its_killed_parent():
    # A call through PyDLL keeps the interpreter's lock, as a hung decoder may.
    hang = "print(flush=True), __import__('ctypes').PyDLL(None).sleep(600)"
    asks = f"from dicom_node.supervised import Child; Child({EVALUATES!r}).ask({hang!r})"
    with psutil.Popen([sys.executable, "-c", asks], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (child,) = parent.children()
        parent.kill()

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(has_ended)


def test_a_childs_libraries_keep_to_the_usable_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(supervised, "usable_cores", lambda: 7)
    with closing(Child(EVALUATES)) as child:
        assert child.ask("__import__('cv2').getNumThreads()") == 7
        assert child.ask("__import__('os').environ['OMP_NUM_THREADS']") == "7"
