"""Changes to a TOML file that leave every other line where and as it was.

tomlkit is given one statement at a time. Given the file, it gathers scattered tables together and
takes the comments about one table along with the table above.
"""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tomlkit

_BOM = "\ufeff"


@dataclass
class _Statement:
    """A heading, a key with its value, or a line with neither."""

    text: str
    parsed: dict[str, Any]

    @property
    def is_heading(self) -> bool:
        return self.text.lstrip().startswith("[")


class Document:
    """Of valid TOML. An entry of an array of tables is named by the array and its index."""

    def __init__(self, text: str) -> None:
        self._start = _BOM if text.startswith(_BOM) else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._statements = list(_split(text.removeprefix(_BOM)))

    def __str__(self) -> str:
        return self._start + "".join(statement.text for statement in self._statements)

    def set(self, table: str, index: int | None, key: str, value: Any) -> None:
        """None removes the key."""
        if lines := self._table(table, index):
            found = next((line for line in lines[1:] if key in line.parsed), None)
            self._set(found, [], key, value, after=lines[0])
        elif at_root := self._at_root(table):
            path = [table] if index is None else [table, index]
            # Dotted keys are a statement each; an inline table or array is one for all its keys.
            is_dotted = "." in at_root[0].text.partition("=")[0]
            holders = (line for line in at_root if not is_dotted or key in line.parsed[table])
            self._set(next(holders, None), path, key, value, after=at_root[-1])
        elif value is not None:
            self._add_table(f"[{table}]", {key: value})

    def append(self, table: str, values: Mapping[str, Any]) -> None:
        for statement in self._at_root(table):
            document: Any = tomlkit.parse(statement.text)
            entry = tomlkit.inline_table()
            entry.update(values)
            document[table].append(entry)
            statement.text = tomlkit.dumps(document)
            return
        self._add_table(f"[[{table}]]", values)

    def remove(self, table: str, index: int) -> None:
        """Lines of comment stay, as they may be about what follows."""
        for statement in self._at_root(table):
            document: Any = tomlkit.parse(statement.text)
            del document[table][index]
            statement.text = tomlkit.dumps(document)
        for statement in self._table(table, index):
            if statement.parsed:
                statement.text = ""

    def _set(
        self, line: _Statement | None, path: list[Any], key: str, value: Any, after: _Statement
    ) -> None:
        if line is None:
            if value is not None:
                dotted = "".join(f"{name}." for name in path)
                self._end_line(after)
                after.text += (dotted + tomlkit.dumps({key: value})).replace("\n", self._newline)
            return
        document = holder = tomlkit.parse(line.text)
        for name in path:
            holder = holder[name]
        old: Any = holder.get(key)
        if value is None:
            holder.pop(key, None)
        elif isinstance(old, list) and isinstance(value, list):
            # In place, for the comments between its items.
            for item in [item for item in old if item not in value]:
                old.remove(item)
            old.extend([item for item in value if item not in old])
        elif old != value:
            holder[key] = value
        text = tomlkit.dumps(document)
        if not text.strip() and "#" in line.text:
            text = "".join(f"# {part}" for part in line.text.splitlines(keepends=True))
        line.text = text

    def _add_table(self, heading: str, values: Mapping[str, Any]) -> None:
        """At the end, so that it comes between no comment and what that is about."""
        if self._statements:
            self._end_line(self._statements[-1])
            heading = f"\n{heading}"
        text = f"{heading}\n{tomlkit.dumps(values)}".replace("\n", self._newline)
        self._statements += _split(text)

    def _end_line(self, statement: _Statement) -> None:
        if statement.text and not statement.text.endswith("\n"):
            statement.text += self._newline

    def _sections(self) -> list[list[_Statement]]:
        sections: list[list[_Statement]] = [[]]
        for statement in self._statements:
            if statement.is_heading:
                sections.append([])
            sections[-1].append(statement)
        return sections

    def _at_root(self, table: str) -> list[_Statement]:
        return [statement for statement in self._sections()[0] if table in statement.parsed]

    def _table(self, table: str, index: int | None) -> list[_Statement]:
        named = [section for section in self._sections()[1:] if table in section[0].parsed]
        return named[index or 0] if named else []


def _split(text: str) -> Iterator[_Statement]:
    pending = ""
    # Not `splitlines`, which also breaks at characters that TOML does not.
    *ended, last = text.split("\n")
    for line in [f"{line}\n" for line in ended] + [last] * bool(last):
        pending += line
        try:
            yield _Statement(pending, tomllib.loads(pending))
        except tomllib.TOMLDecodeError:
            continue  # The value goes on in the next line.
        pending = ""
