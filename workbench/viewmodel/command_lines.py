"""For each method of Workspace that the window calls, the command line that does the same.

For example, `COMMANDS["pin"]("conv1", "fp32")` gives the words of `workbench pin PROJECT conv1 --to fp32`.
"""

import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

from workbench.viewmodel.data import range_texts
from workbench.viewmodel.training_runs import train_options

# A command after the word `workbench`. PROJECT stands for the project's file, which may get its name later.
Argv = tuple[str, ...]
PROJECT = "\0project"

_TAKE_A_CLUSTER = {
    "doctor",
    "train",
    "prune",
    "build",
    "validate",
    "predict",
    "bench",
    "batches",
    "crossover",
    "profile",
    "explain",
    "best",
    "advise",
    "gate",
    "precisions",
    "export",
}


def shell_line(words: Argv, project: str, cluster: str | None = None) -> str:
    """Quoted for this system's shell."""
    verb, *rest = (project if word == PROJECT else word for word in words)
    elsewhere = ["--cluster", cluster] if cluster and verb in _TAKE_A_CLUSTER else []
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["workbench", verb, *rest, *elsewhere])


def command(verb: str, *names: object, **options: object) -> Argv:
    """One on the project. An option is left out if None or False, repeated for a list, and KEY=VALUE for a mapping."""
    plain, flags = [str(name) for name in names], _flags(options)
    if any(name.startswith("-") for name in plain):
        return (verb, PROJECT, *flags, "--", *plain)
    return (verb, PROJECT, *plain, *flags)


def _flags(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, given in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if isinstance(given, Mapping):
            given = [f"{key}={_text(value)}" for key, value in given.items()]
        if given is True:
            words.append(flag)
        elif given is not None and given is not False:
            for value in given if isinstance(given, list | tuple) else [given]:
                words += [flag, _text(value)]
    return words


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else "" if value is None else str(value)


def _build(
    target: str, precision: str | None = None, *, options: Mapping[str, object] | None = None, **rest: object
) -> Argv:
    return command(
        "build",
        target=target,
        precision=precision,
        **{key: None if value == "" else value for key, value in rest.items()},
        set=options,
    )


def _pin(layers: str | Sequence[str], to: str | None) -> Argv:
    return command("pin", *([layers] if isinstance(layers, str) else layers), to=to, remove=to is None)


def _replace(
    layer: str, replacement: str, settings: Mapping[str, object], *, all_of_kind: bool = False, preview: bool = False
) -> Argv:
    return () if preview else command("replace", layer, with_=replacement, set=settings, all=all_of_kind)


def _shapes(shapes: Mapping[str, Sequence[int | str]]) -> Argv:
    return command("shape", *shape_words(shapes))


def shape_words(shapes: Mapping[str, Sequence[int | str]]) -> list[str]:
    return [f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items()]


# By the method's name, and with its parameters. No words mean that the call changes nothing.
COMMANDS: dict[str, Callable[..., Argv]] = {
    "set_source": lambda source, shapes=None, part=None, trust=False: command(
        "source", source, network=part, shape=shape_words(shapes or {}), trust=trust
    ),
    "relink": lambda place=None, preview=False: () if preview else command("relink", *filter(None, [place])),
    "clean": lambda preview=False: () if preview else command("clean"),
    "set_shapes": _shapes,
    "save_network": lambda path, force=False: command("save", output=path, force=force),
    "repair": lambda target: command("repair", target=target),
    "replace": _replace,
    "cut": lambda inputs=(), outputs=(): command("cut", from_=list(inputs), to=list(outputs)),
    "rename": lambda old, new: command("rename", old, new),
    "set_constants": lambda values: command("constant", *(f"{name}={value}" for name, value in values.items())),
    "set_state": lambda ties, limit=None, shown=(): command(
        "state",
        *(tie for tie in ties if tie != "--suggested"),
        suggested="--suggested" in ties,
        limit=limit,
        show=list(shown),
    ),
    "remove_state": lambda: command("state", remove=True),
    "add_suppression": lambda **settings: command("suppress", **settings),
    "remove_edit": lambda number=None: command("undo", edit=number),
    "set_recording": lambda path: command("record", remove=True) if path is None else command("record", path),
    "set_data": lambda steps=None, **chosen: command("data", **chosen, set=steps),
    "make_up_data": lambda ranges=None, default=None, count=None: command(
        "data", make_up=True, range=range_texts(ranges, default), count=count
    ),
    "set_judging": lambda settings: command("data", **{key: _text(value) for key, value in settings.items()}),
    "set_class_names": lambda names: command("data", class_names=names or ""),
    "remove_data": lambda purpose: command("data", remove=purpose),
    "train": lambda *given, **named: command("train", **train_options(*given, **named)),
    "prune": lambda keep=None, *given, **named: command("prune", keep=keep, **train_options(*given, **named)),
    "undo_training": lambda: command("runs", undo=True),
    "discard_stopped_training": lambda: command("runs", discard=True),
    "use_run": lambda number: command("runs", use=number),
    "freeze": lambda layers, frozen=True: command(
        "freeze", *([layers] if isinstance(layers, str) else layers), undo=not frozen
    ),
    "calibrate": lambda method=None: command("calibrate", method=method),
    "save_calibration": lambda path: command("calibrate", save=path),
    "load_calibration": lambda path: command("calibrate", load=path, unload=path is None),
    "pin": _pin,
    "effects": lambda of="int8", target=None: command("effects", precision=of, target=target),
    "build": _build,
    "rebuild": lambda engine=None, force=False: command("build", engine=engine, force=force),
    "remove_engine": lambda name: command("remove", engine=name),
    "validate": lambda engine=None: command("validate", engine=engine),
    "bench": lambda engine=None, threads=None: command("bench", engine=engine, threads=threads),
    "set_limits": lambda **limits: command("bench", **{f"max_{key}": each or "none" for key, each in limits.items()}),
    "bench_batches": lambda engine, threads=None: command("batches", engine=engine, threads=threads),
    "find_crossover": lambda threads=None: command("crossover", threads=threads),
    "profile": lambda engine: command("profile", engine=engine),
    "explain": lambda engine: command("explain", engine=engine),
    "time_precisions": lambda device=None, batch_size=None, **rest: command(
        "precisions", device=device, batch=batch_size, **rest
    ),
    "best": lambda targets=(), **rest: command("best", **rest, target=list(targets)),
    "advise": lambda apply=False, threads=None: command("advise", apply=apply, threads=threads),
    "compare": lambda other=None, part=None, **rest: command("compare", *filter(None, [other]), network=part, **rest),
    "save_baseline": lambda path, threads=None: command("gate", baseline=path, save=True, threads=threads),
    "gate": lambda baseline, **rules: command("gate", baseline=baseline, **rules),
    "report": lambda path: command("report", output=path),
    "save_chart": lambda chart, path, engines=(), history=False: command(
        "chart", chart, engine=list(engines), history=history, output=path
    ),
    "import_results": lambda path: command("import", path),
    "export": lambda engine, destination, **chosen: command("export", engine=engine, **chosen, output=destination),
    "verify": lambda bundle: ("verify", str(bundle)),
    "add_gpu": lambda name, figures: ("gpus", *_flags({"add": name, "set": figures})),
    "set_machine_label": lambda label: (
        ("label", "--reset") if label is None else ("label", *["--"] * label.startswith("-"), label)
    ),
    "remove_gpu": lambda name: ("gpus", "--remove", name),
}
