from workbench.targets.backend import Runner as EngineRunner
from workbench.targets.backend import time_each

__all__ = ["EngineRunner", "time_each"]
