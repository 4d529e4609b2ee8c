"""Holding an object to the names and the signatures of a class in TensorRT's real bindings."""

import re

USED = set()
_PYTHON_TYPES = {
    "str": str,
    "bool": bool,
    "int": int,
    "SupportsInt": int,
    "buffer": bytes,
    "Buffer": bytes,
    "tuple": tuple,
    "list": list,
    "Dims": (list, tuple),
}


class Checked:
    """A stand-in's base. Whatever has no leading underscore must be in the real class, and is called as that is."""

    real = None

    def __new__(cls, *arguments):
        if "(self" in (cls.real.__init__.__doc__ or "") and cls.is_made_by_callers:
            assert_fits(cls.real.__init__, arguments)
        return super().__new__(cls)

    is_made_by_callers = False

    def __getattribute__(self, name):
        if name.startswith("_"):
            return super().__getattribute__(name)
        real = getattr(type(self).real, name)
        USED.add(name)
        own = super().__getattribute__(name)
        assert callable(own) == callable(real), name
        if not callable(real):
            return own

        def call(*arguments):
            assert_fits(real, arguments)
            return own(*arguments)

        return call

    def __setattr__(self, name, value):
        if not name.startswith("_"):
            assert_fits(getattr(type(self).real, name).fset, [value])
            USED.add(name)
        super().__setattr__(name, value)


def overloads(function):
    """The parameters of each signature in a pybind11 docstring, after `self`: a type, and whether it has a default."""
    for text in re.findall(r"^(?:\d\. )?\w*\(((?:self|arg0): .*)\) -> ", function.__doc__, re.MULTILINE):
        parameters = re.split(r", (?=\w+: )", re.sub(r"<[^<>]*>", "default", text))[1:]
        yield [(re.split(r"\.|::", part.split()[1])[-1], " = " in part) for part in parameters]


def assert_fits(function, arguments):
    def fits(parameters):
        rest_are_optional = all(is_optional for _, is_optional in parameters[len(arguments) :])
        given = zip(arguments, parameters, strict=False)
        return len(arguments) <= len(parameters) and rest_are_optional and all(_is_a(a, p[0]) for a, p in given)

    assert any(map(fits, overloads(function))), f"{arguments} do not fit {function.__doc__}"


def _is_a(value, name):
    if name in _PYTHON_TYPES:
        return isinstance(value, _PYTHON_TYPES[name])
    kind = type(value).real if isinstance(value, Checked) else type(value)
    return name in [base.__name__ for base in kind.__mro__]
