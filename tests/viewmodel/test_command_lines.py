"""Each method of Workspace that acts has a command line, which the parser reads as it was meant."""

import inspect
import shlex
from pathlib import Path

import pytest

from tests.support import parsed
from workbench import Workspace
from workbench.viewmodel.command_lines import COMMANDS, shell_line

# They change nothing and write nothing, or the window does not offer them.
WITHOUT_A_COMMAND = {
    *("close", "save", "start_saving", "subscribe", "undo", "redo", "use_cluster", "machines", "doctor", "gpus"),
    *("inspect", "check", "replacements", "preview_data", "calibration", "changed_samples", "explanation", "estimate"),
    *("thumbnails", "differing_samples", "training_samples", "preview_training", "predict", "live_predictor"),
    *("input_limits", "list_samples", "table_columns", "count_classes", "slow_layers", "signature", "suggested_ties"),
    *("run", "reload", "unsaved", "weights", "generated_source", "machine_label"),
}


FILE = Path("a file")
CALLS = [
    ("set_source", [FILE], {"part": "critic"}, {"file": "a file", "part": "critic"}),
    ("set_shapes", [{"x": ("n", 3)}], {}, {"shapes": ["x=n,3"]}),
    ("save_network", [FILE], {"force": True}, {"output": FILE, "force": True}),
    ("relink", [FILE], {}, {"place": FILE}),
    ("clean", [], {}, {"project": Path("my net.wbproj")}),
    ("repair", ["c"], {}, {"target": "c"}),
    ("replace", ["-a", "affine", {"scale": "2"}], {"all_of_kind": True}, {"layer": "-a", "all_of_kind": True}),
    ("cut", [], {"inputs": ["a", "b"]}, {"inputs": ["a", "b"]}),
    ("rename", ["a", "b"], {}, {"old": "a", "new": "b"}),
    ("remove_edit", [2], {}, {"edit": 2}),
    ("set_recording", [None], {}, {"remove": True}),
    ("set_data", [], {"validation": FILE, "skip_bad": True}, {"validation": FILE, "skip_bad": True}),
    ("set_judging", [{"anchors": None}], {}, {"anchors": ""}),
    ("set_class_names", [None], {}, {"class_names": ""}),
    ("remove_data", ["validation"], {}, {"remove": "validation"}),
    ("calibrate", ["mse"], {}, {"method": "mse"}),
    ("save_calibration", [FILE], {}, {"save": FILE}),
    ("load_calibration", [None], {}, {"unload": True}),
    ("pin", [["a", "b"], None], {}, {"layers": ["a", "b"], "remove": True}),
    ("effects", ["fp16"], {}, {"precision": "fp16"}),
    ("build", ["c"], {"max_error": 1.2345678e-7, "device": ""}, {"max_error": 1.2345678e-7, "device": ()}),
    ("build", ["c", "int8"], {"plain": True, "force": True}, {"plain": True, "force": True}),
    ("rebuild", ["e"], {"force": True}, {"engine_name": "e", "force": True}),
    ("remove_engine", ["e"], {}, {"engine": "e"}),
    ("validate", [], {}, {"cluster": "tcp://localhost:1"}),
    ("bench", [], {"threads": 2}, {"threads": 2}),
    ("set_limits", [], {"flash": "256 KiB", "ram": None}, {"max_flash": "256 KiB", "max_ram": "none"}),
    ("bench_batches", ["e"], {"threads": 2}, {"engine": "e", "threads": 2}),
    ("find_crossover", [], {"threads": 2}, {"threads": 2, "cluster": "tcp://localhost:1"}),
    ("profile", ["e"], {}, {"engine": "e"}),
    ("explain", ["e"], {}, {"names": ["e"]}),
    ("best", [], {"min_agreement": 99.0, "targets": ["c"]}, {"min_agreement": 99, "target": ["c"]}),
    ("advise", [], {"apply": True, "threads": 2}, {"apply": True, "threads": 2}),
    ("compare", [FILE], {"part": "critic", "data": FILE}, {"other": "a file", "part": "critic", "data": "a file"}),
    ("save_baseline", [FILE], {"threads": 2}, {"baseline": FILE, "save": True, "threads": 2}),
    ("gate", [FILE], {"latency_tolerance": 0, "strict": True}, {"latency_tolerance": 0, "strict": True}),
    ("make_up_data", [{"x": (-1, 2)}], {"count": 50}, {"make_up": True, "count": 50}),
    ("train", [FILE, None, {"epochs": 3, "layers": "head"}], {}, {"epochs": 3, "layers": "head"}),
    ("train", [], {"resume": True}, {"resume": True}),
    ("prune", [0.25], {"settings": {"seed": 2}}, {"keep": 0.25, "seed": 2}),
    ("freeze", ["-a"], {"frozen": False}, {"layers": ["-a"], "undo": True}),
    ("undo_training", [], {}, {"undo": True}),
    ("use_run", [2], {}, {"use": 2}),
    ("discard_stopped_training", [], {}, {"discard": True}),
    ("time_precisions", ["cuda:1"], {"batch_size": 4}, {"device": "cuda:1", "batch": 4}),
    ("report", [FILE], {}, {"output": FILE}),
    ("save_chart", ["trace", FILE], {"engines": ["e"], "history": True}, {"engine": ["e"], "history": True}),
    ("import_results", [FILE], {}, {"results": FILE}),
    ("export", ["e", FILE], {"form": "mex"}, {"output": FILE, "form": "mex"}),
    ("export", ["e", FILE], {"allow_poor": True, "with_samples": True}, {"allow_poor": True, "with_samples": True}),
    ("set_constants", [{"sr": "16000", "a b": "1, 2"}], {}, {"values": ["sr=16000", "a b=1, 2"]}),
    ("set_state", [["hn=h0", "cn=c0"]], {"limit": 8, "shown": ["hn"]}, {"ties": ["hn=h0", "cn=c0"], "limit": 8}),
    ("remove_state", [], {}, {"remove": True}),
    ("add_suppression", [], {"min_score": "0.7", "max_boxes": "20"}, {"min_score": 0.7, "max_boxes": 20}),
    ("verify", [FILE], {}, {"bundle": FILE}),
    ("add_gpu", ["Mine", {"fp32": "3"}], {}, {"add": "Mine"}),
    ("set_machine_label", ["-lab"], {}, {"text": "-lab"}),
    ("remove_gpu", ["Mine"], {}, {"remove": "Mine"}),
]


def test_every_method_that_acts_has_a_command():
    methods = {name for name, _ in inspect.getmembers(Workspace, inspect.isfunction) if not name.startswith("_")}
    assert methods - WITHOUT_A_COMMAND == set(COMMANDS) == {call[0] for call in CALLS}


@pytest.mark.parametrize(("method", "arguments", "options", "expected"), CALLS, ids=[call[0] for call in CALLS])
def test_the_command_line_reads_each_command_as_it_was_meant(method, arguments, options, expected):
    inspect.signature(getattr(Workspace.__new__(Workspace), method)).bind(*arguments, **options)
    line = shell_line(COMMANDS[method](*arguments, **options), "my net.wbproj", "tcp://localhost:1")
    found = parsed(shlex.split(line)[1:])
    assert {key: found.get(key, found) for key in expected} == expected
