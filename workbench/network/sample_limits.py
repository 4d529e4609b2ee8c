"""The limits on made-up and listed samples."""

from workbench.base.limits import Limit

MADE_UP_SAMPLES = Limit(100_000, "samples", "Make up fewer: a few thousand are enough to calibrate and validate.")
MADE_UP_VALUES = Limit(2000, "values", "Give real samples: made-up pictures or signals are nothing like real ones.")
SAMPLES_LISTED = Limit(10_000, "samples", "List them a part at a time.")
