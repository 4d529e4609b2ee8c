"""The table of commands. It holds all that `workbench --help` shows, which therefore imports none of them.

A command is a function of the same name, marked `@command`, in the module of this package that its line names.
"""

from typing import NamedTuple


class Listing(NamedTuple):
    module: str
    summary: str


GROUPS = {
    "Getting started": {
        "demo": Listing("demo", "Do the whole job on the built-in samples."),
        "window": Listing("window", "Open the window."),
        "doctor": Listing("doctor", "Show which targets work here, and how to get the others."),
    },
    "Network": {
        "new": Listing("network", "Make a project from a network."),
        "inspect": Listing("network", "Describe a network or a project."),
        "weights": Listing("viewing", "Show a layer's weights."),
        "source": Listing("network", "Point a project at retrained weights."),
        "shape": Listing("network", "Fix or free the dimensions of inputs."),
        "save": Listing("network", "Write the edited or trained network as ONNX."),
    },
    "Repair": {
        "check": Listing("repair", "List everything that blocks a target."),
        "repair": Listing("repair", "Apply each replacement that needs no answer."),
        "replace": Listing("repair", "Replace one layer, or list what could replace it."),
        "cut": Listing("repair", "Start or end the network at inner tensors."),
        "rename": Listing("repair", "Rename an input or an output."),
        "constant": Listing("repair", "Make inputs constants."),
        "state": Listing("state", "Tie outputs to inputs, so that engines keep state."),
        "suppress": Listing("repair", "Add a detector's decoding and suppression to its graph."),
        "undo": Listing("repair", "Take an edit out."),
        "record": Listing("repair", "Check the network against outputs recorded in training."),
    },
    "Data and precision": {
        "data": Listing("data", "Choose the data and its preprocessing."),
        "samples": Listing("data", "List the samples, and count each class."),
        "calibrate": Listing("precision", "Find the range of each tensor, for int8 and fp8."),
        "effects": Listing("precision", "Rank the layers by the error each makes."),
        "pin": Listing("precision", "Hold layers in a precision."),
    },
    "Train": {
        "train": Listing("training", "Train the network on your data."),
        "prune": Listing("pruning", "Remove channels, and train to recover."),
        "runs": Listing("training", "Compare training runs, or go back to one."),
        "freeze": Listing("training", "Keep layers from being trained."),
    },
    "Build": {
        "build": Listing("build", "Build engines, or rebuild the stale ones."),
        "best": Listing("best", "Find the fastest engine within an accuracy budget."),
        "run": Listing("build", "Run an engine on your own inputs."),
        "code": Listing("viewing", "Print the source that was generated for an engine."),
        "remove": Listing("build", "Take an engine out of the project."),
    },
    "Measure": {
        "advise": Listing("advise", "Say which engine to ship."),
        "validate": Listing("validate", "Compare engines with the fp32 network."),
        "predict": Listing("predict", "Show the answer for pictures, arrays, a table or typed values."),
        "bench": Listing("timing", "Measure the latency and the memory of engines."),
        "batches": Listing("timing", "Measure an engine at several batch sizes."),
        "profile": Listing("timing", "Time each layer of an engine."),
        "history": Listing("timing", "List the timings of other machines and earlier builds."),
        "compare": Listing("compare", "Compare two networks on the same data."),
        "gate": Listing("gate", "Fail if the engines are worse than a baseline."),
    },
    "Explain": {
        "explain": Listing("explain", "Say what limits an engine's speed."),
        "crossover": Listing("crossover", "Say from which batch size a GPU is faster than the CPU."),
        "estimate": Listing("explain", "Estimate the network's time on other GPUs."),
        "precisions": Listing("training_speed", "Time a training step in each precision."),
        "gpus": Listing("explain", "List the GPUs of the estimates, or add your own."),
        "report": Listing("report", "Write all the results as one HTML page."),
        "chart": Listing("report", "Write one chart as SVG or CSV."),
    },
    "Export": {
        "export": Listing("bundle", "Write an engine as a bundle that runs on its own."),
        "verify": Listing("bundle", "Check a bundle, which runs its code and engine."),
        "import": Listing("bundle", "Add what a bundle measured on another machine."),
    },
    "Maintenance": {
        "relink": Listing("maintenance", "Find a project's files that have moved."),
        "recover": Listing("maintenance", "List or save the work that was left unsaved."),
        "clean": Listing("maintenance", "Delete what is unused from a project's cache."),
        "label": Listing("maintenance", "Show or set what timings call this machine."),
    },
}
COMMANDS = {name: listing for group in GROUPS.values() for name, listing in group.items()}

FIRST_PROJECT = (
    "new sample:digits -o net.wbproj",
    "build net.wbproj --target ort-cpu --precision fp32,int8",
    "validate net.wbproj",
    "bench net.wbproj",
    "export net.wbproj --engine ort-cpu-int8 -o bundle",
)

# What other tools call the same thing. These are only suggested, so that each command keeps one spelling.
SYNONYMS = {
    "compile": "build",
    "convert": "build",
    "quantize": "build",
    "finetune": "train",
    "fit": "train",
    "retrain": "train",
    "create": "new",
    "init": "new",
    "info": "inspect",
    "list": "inspect",
    "show": "inspect",
    "status": "inspect",
    "eval": "validate",
    "evaluate": "validate",
    "test": "validate",
    "infer": "predict",
    "deploy": "export",
    "open": "window",
    "gui": "window",
    "delete": "remove",
    "devices": "doctor",
    "targets": "doctor",
    "version": "--version",
}
