"""The task that each name in a recipe stands for."""

from collections.abc import Callable

from training.tasks.crops import CropsTask
from training.tasks.lumen import LumenTask
from training.tasks.names import NamesTask
from training.tasks.survey import SurveyTask
from training.tasks.task import Context, Task


def _yolo(context: Context) -> Task:
    # ultralytics is imported only when a bundle or a recipe needs it.
    from training.tasks.yolo import YoloTask

    return YoloTask(context)


TASKS: dict[str, Callable[[Context], Task]] = {
    "survey": SurveyTask,
    "names": NamesTask,
    "lumen": LumenTask,
    "crops": CropsTask,
    "yolo": _yolo,
}
