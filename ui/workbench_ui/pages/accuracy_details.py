"""An engine's accuracy, and what the search for its budget found, as sections of the details."""

from workbench import wording
from workbench.measure.results import Accuracy, OutputError
from workbench.precision.settings import notes_on
from workbench.search.report import BudgetReport
from workbench_ui.widgets.details import Details

_CHANNELS_SHOWN = 8


def add_accuracy(details: Details, accuracy: Accuracy) -> None:
    shares = (
        *(("Top-1", accuracy.top1), ("Top-1 of fp32", accuracy.reference_top1)),
        *(("Top-5", accuracy.top5), ("Top-5 of fp32", accuracy.reference_top5)),
    )
    facts = []
    if accuracy.interval is not None:
        facts += [(f"Agreement of {accuracy.answers}", wording.percent(accuracy.agreement))]
        facts += [("95% confidence", "{:.1f} to {:.1f}%".format(*accuracy.interval))]
    if boxes := accuracy.boxes:
        facts += [("Boxes kept", f"{boxes.kept:,} of {boxes.reference:,}"), ("Boxes added", f"{boxes.added:,}")]
    facts += [(name, wording.percent(share)) for name, share in shares if share is not None]
    for output in accuracy.outputs:
        of = f" of {output.name}" if len(accuracy.outputs) > 1 else ""
        facts += [(f"Largest error{of}", wording.error_size(output.largest))]
        facts += [(f"Signal to noise{of}", wording.decibels(output.snr_db))] if output.snr_db is not None else []
        facts += [(f"Not finite{of}", f"{output.not_finite:,} values")] if output.not_finite else []
        facts += [(f"Another size{of}", wording.count(output.other_sizes, "sample"))] if output.other_sizes else []
    details.facts(f"Against fp32, on {accuracy.samples:,} {accuracy.data} samples", facts)
    for output in accuracy.outputs if accuracy.answers != "classes" else ():
        details.facts(f"Worst channels of {output.name}", _worst_channels(output))
    if accuracy.warnings:
        details.text("Warnings", *accuracy.warnings)


def add_search(details: Details, report: BudgetReport) -> None:
    details.text("Budget", *report.sentences)
    if report.raised:
        details.text("Layers that the search raised", *notes_on(report.raised))


def _worst_channels(output: OutputError) -> list[tuple[str, str]]:
    ratios = sorted((ratio, channel) for channel, ratio in enumerate(output.channel_snr_db) if ratio is not None)
    return [
        (
            f"Channel {channel}",
            f"{wording.decibels(ratio)}, at most {wording.error_size(output.channel_largest[channel])}",
        )
        for ratio, channel in ratios[:_CHANNELS_SHOWN]
    ]
