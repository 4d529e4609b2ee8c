"""The cores that there are kernels for, each with the board that QEMU emulates it on."""

from dataclasses import dataclass

from workbench.targets.c.instructions import Instructions

_MEGABYTE = 2**20
# The header of the arena takes this much, and so does a vector of Helium.
_ALIGNMENT = 16


@dataclass(frozen=True)
class Core:
    name: str
    title: str
    flags: tuple[str, ...]
    has_helium: bool
    # The board: QEMU's name for it, the frequency of its SysTick timer, and its addresses.
    machine: str
    hertz: int
    flash: range
    ram: range
    # As the core's header in kernels/ has them.
    tile_pixels: int
    block_filters: int
    filter_multiple: int
    depthwise_channels: int
    panel_filters: int
    # The inputs that its int8 product takes at a time.
    depth_multiple: int

    @property
    def instructions(self) -> Instructions:
        header = f"{self.name.replace('-', '_')}.h"
        return Instructions(self.name, f"a {self.title}", header, 1, (1,), "cortex-m", alignment=_ALIGNMENT)

    @property
    def emulated(self) -> str:
        """Its name as a device."""
        return f"a {self.title} that QEMU emulates"


def _memory(start: int, megabytes: int) -> range:
    return range(start, start + megabytes * _MEGABYTE)


CORES = {
    core.name: core
    for core in (
        Core(
            "cortex-m4",
            "Cortex-M4",
            ("-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"),
            has_helium=False,
            machine="mps2-an386",
            hertz=25_000_000,
            flash=_memory(0x2100_0000, 16),
            ram=_memory(0x2000_0000, 4),
            tile_pixels=4,
            block_filters=32,
            filter_multiple=1,
            depthwise_channels=4,
            panel_filters=8,
            depth_multiple=4,
        ),
        Core(
            "cortex-m55",
            "Cortex-M55",
            ("-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"),
            has_helium=True,
            machine="mps3-an547",
            hertz=32_000_000,
            flash=_memory(0x6000_0000, 16),
            ram=_memory(0x2100_0000, 4),
            tile_pixels=3,
            block_filters=64,
            filter_multiple=4,
            depthwise_channels=8,
            panel_filters=16,
            depth_multiple=16,
        ),
    )
}
