"""Annotations are evaluated lazily, so an undefined name fails only on inspection."""

import inspect

import pytest

import mne_perclearn


def find_public_callables(module):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from find_public_callables(member)
        elif inspect.isclass(member):
            # Exceptions inherit a C constructor, which has no signature.
            if not issubclass(member, Exception):
                yield member
            for method_name, method in inspect.getmembers(member):
                method = getattr(method, "fget", method)
                is_python = inspect.isfunction(method) or inspect.ismethod(method)
                if is_python and not method_name.startswith("_"):
                    yield method
        elif callable(member):
            yield member


def test_every_public_callable_has_a_signature():
    callables = list(find_public_callables(mne_perclearn))
    assert mne_perclearn.stats.MixedModelFit.conf_int in callables
    for member in callables:
        try:
            inspect.signature(member)
        except NameError as error:
            pytest.fail(f"{member.__module__}.{member.__qualname__}: {error}")
