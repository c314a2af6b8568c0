"""A worded card as HTML that survives a notebook's sanitizer.

Untrusted notebooks lose ``<style>``, inline ``<svg>`` and CSS variables. So styles are inline,
text inherits the theme's colour, fills are translucent and pictures are data URIs.
"""

import base64
import re
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from erm_magic.views import palette
from erm_magic.views.card import Block, Notice, shares_handle


def safe_text(value: object) -> Markup:
    """Escape text, and isolate dollar signs so that no pair is typeset as mathematics."""
    return escape(value).replace("$", Markup("<span>$</span>"))


def _with_code(text: str) -> Markup:
    """Escape text, and set the names that stand between backticks as code."""
    parts = map(safe_text, re.split("`([^`]+)`", text))
    return Markup("").join(
        Markup("<code>%s</code>") % p if i % 2 else p for i, p in enumerate(parts)
    )


def _breakable(text: str) -> Markup:
    """Escape a table's text, and let a long name wrap before its settings or its last word."""
    parts = re.split(r"(?<=\w{12})(?=\()|(?<=\w{12})(?=Classifier|Regressor)", text)
    # Notebooks' sanitizers drop <wbr>, and a zero-width space would be copied with the name.
    return Markup('<span style="display:inline-block"></span>').join(map(safe_text, parts))


def _data_uri(content: str | bytes, mime: str) -> str:
    data = content.encode() if isinstance(content, str) else content
    return f"data:{mime};base64,{base64.b64encode(data).decode()}"


_templates = Environment(
    loader=PackageLoader("erm_magic.views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"text": safe_text, "data_uri": _data_uri, "kind": lambda b: type(b).__name__}
_templates.filters |= {"with_code": _with_code, "breakable": _breakable}
_templates.globals["palette"] = palette


def render_html(blocks: Sequence[Block]) -> str:
    """Return the card's HTML, which needs no script and no network."""
    template = _templates.get_template("card.html.jinja")
    severities = {block.severity for block in blocks if isinstance(block, Notice)}
    return template.render(blocks=blocks, shared=shares_handle(blocks), severities=severities)
