"""A page is one HTML file that needs no other file, no network and no script."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sparsight import __version__
from sparsight.errors import visible
from sparsight.evaluation.output import pictures, wording
from sparsight.files.atomic import atomic_output

_FILTERS = (
    wording.number,
    wording.interval,
    wording.duration,
    wording.budget,
    wording.level_name,
    pictures.picture,
    pictures.error_picture,
)


def write_page(path: Path, template: str, **contents: object) -> None:
    """Fill a template. Text in its `contents` stays text, with control characters shown as escapes."""
    environment = Environment(
        loader=PackageLoader("sparsight.evaluation.output"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters |= {each.__name__: each for each in _FILTERS}
    page = environment.get_template(template).render(version=__version__, **contents)
    with atomic_output(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _shown(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return visible(value)
