"""Every public name has a numpydoc docstring that is true to its signature, and examples that run."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import uncrumple

# A title, its underline, and everything up to the next title.
SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n(.*?)(?=^\w[\w ]*\n-{3,}\n|\Z)", re.M | re.S)


def is_ours(thing):
    return callable(thing) and getattr(thing, "__module__", "").startswith("uncrumple")


def exported(module):
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            yield from exported(thing)
        elif is_ours(thing):
            yield f"{module.__name__}.{name}", thing


def methods(names):
    for name, owner in names.items():
        for attribute, method in inspect.getmembers(owner, inspect.isroutine):
            if not attribute.startswith("_") and attribute != "extra_repr" and is_ours(method):  # torch's hook
                yield f"{name}.{attribute}", method


NAMES = dict(exported(uncrumple))
PUBLIC = NAMES | dict(methods(NAMES))


def sections(thing):
    return dict(SECTION.findall(inspect.getdoc(thing) or ""))


def entries(section):
    """Each name that a section describes, with the type that follows it."""
    heads = [line.partition(" : ") for line in section.splitlines() if line[:1].strip()]
    return {name.lstrip("*"): kind for names, _, kind in heads for name in names.split(", ")}


def parameters(thing):
    return {name: each for name, each in inspect.signature(thing).parameters.items() if name != "self"}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_matches_signature(name):
    thing = PUBLIC[name]
    found = sections(thing)
    assert inspect.getdoc(thing)
    described = entries(found.get("Parameters", ""))
    if inspect.isclass(thing) and not described:  # a result, which users read and do not build
        assert set(parameters(thing)) <= set(entries(found.get("Attributes", "")))
        return
    assert sorted(described) == sorted(parameters(thing))
    if not inspect.isclass(thing) and inspect.signature(thing).return_annotation is not None:
        assert "Returns" in found


@pytest.mark.parametrize("name", PUBLIC)
def test_stated_defaults_are_the_real_ones(name):
    described = entries(sections(PUBLIC[name]).get("Parameters", ""))
    for key, parameter in parameters(PUBLIC[name]).items():
        if key not in described or parameter.kind is parameter.VAR_KEYWORD:
            continue
        if described[key] in ("None", "ignored"):  # the y that scikit-learn requires
            continue
        stated = re.search(r"default[= ](.+)$", described[key])
        if stated:
            assert eval(stated[1], {"numpy": np}) == parameter.default, key
        else:
            assert parameter.default is parameter.empty, key


@pytest.mark.parametrize("name", NAMES)
def test_functions_and_classes_have_examples(name):
    assert ">>>" in sections(NAMES[name]).get("Examples", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", {thing: name for name, thing in PUBLIC.items() if "Examples" in sections(thing)}.values()
)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(examples)
    plt.close("all")
    assert not result.failed
