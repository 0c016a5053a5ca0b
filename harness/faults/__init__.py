"""The fault benchmark: a real node process, put through what a year in a hospital may bring.

The workers run the real reading and result writing around `harness.scripted`'s engine, which
decodes every frame and reports one lesion, so that tiny runs yield a full set of results.
"""

from dataclasses import dataclass, field


@dataclass
class Report:
    figures: dict[str, object] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def require(self, name: str, figure: object, holds: bool) -> None:
        self.figures[name] = figure
        if not holds:
            self.failures.append(f"{name}: {figure}")

    def require_none(self, name: str, count: int) -> None:
        self.require(name, count, count == 0)
