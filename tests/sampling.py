"""The seeded sample of the long tests that runs without `--whole-sweeps`."""

import random
from collections import defaultdict

# How many tests of each pool run. A pool holds slow tests that take the same path with different networks.
POOLS = {"real networks": 2, "cuda kernels": 1, "cortex-m": 1, "state": 2, "ranged forms": 1, "clusters": 1}


def left_out_of_sweeps(items):
    """A test marked `sweep(n)` runs n of its cases."""
    sweeps = defaultdict(list)
    for item in items:
        if mark := item.get_closest_marker("sweep"):
            sweeps[item.path, item.originalname, mark.args[0]].append(item)
    left_out = set()
    for (*_, size), cases in sweeps.items():
        left_out |= set(cases) - set(random.Random(0).sample(cases, min(size, len(cases))))
    return left_out


def left_out_of_pools(items):
    """Each test draws its own lot, so a new one in a pool displaces one other at most."""
    pools = defaultdict(lambda: defaultdict(list))
    for item in items:
        if mark := item.get_closest_marker("pool"):
            pools[mark.args[0]][item.originalname].append(item)
    left_out = set()
    for pool, tests in pools.items():
        for name in sorted(tests, key=lambda name: random.Random(name).random())[POOLS[pool] :]:
            left_out.update(tests[name])
    return left_out
