"""Rewrites the parts of numpydoc that mkdocstrings would show wrongly."""

import re

from griffe import Extension

REWRITES = {
    r"^(\w[\w, ]* : )\{": r"\1one of {",  # Griffe would take the first choice for the default
    r"^\.\. (\[\d+\])": r"\n\1",  # citations are reStructuredText
    r"(\[\d+\])_": r"\1",
}


class Numpydoc(Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            for pattern, replacement in REWRITES.items():
                obj.docstring.value = re.sub(pattern, replacement, obj.docstring.value, flags=re.M)
