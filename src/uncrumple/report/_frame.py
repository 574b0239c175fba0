"""The page within a notebook's HTML."""

import html


def frame(page: str) -> str:
    """A frame keeps the page's styles and names apart from the notebook's."""
    style = "display:block;width:100%;height:780px;border:0"
    return f'<iframe title="Uncrumple report" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def stand_in(image: str) -> str:
    """An untrusted notebook drops frames and styles, and only then is this picture seen."""
    return f'<style>.uncrumple-still {{display: none}}</style><img class="uncrumple-still" alt="The map" src="{image}">'
