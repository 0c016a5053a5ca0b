"""The report's templates. Every value is escaped, so a name stays text."""

from functools import cache

import jinja2

JOINERS = "\u200c\u200d"
"""They print nothing, but are part of the spelling of Persian and Indic names."""


def visible(value: object) -> object:
    """Control characters, such as those that reverse the text after them, are shown as marks."""
    if type(value) is not str or value.isprintable():
        return "" if value is None else value
    return "".join(c if c.isprintable() or c.isspace() or c in JOINERS else "\ufffd" for c in value)


@cache
def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("dicom_node.results.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)
