"""What a layer's bit widths cost, roughly, for a search that the planner then checks."""

from polyhead.config import Config
from polyhead_hw.accelerator.blocks.multiply import lanes_per_dsp
from polyhead_hw.design.layout import Goal


class Prices:
    """Each is a share of the board."""

    def __init__(self, config: Config) -> None:
        goal = Goal.of(config, None)
        self._board, self._cycles = goal.board, goal.cycles

    def storing(self, bits: int) -> float:
        return bits / self._board.resources.memory_bits

    def of_layer(self, weights: int, pixels: int, weight_bits: int, input_bits: int) -> float:
        board = self._board
        lanes = lanes_per_dsp(weight_bits, input_bits, board.family)
        dsps = weights * pixels / self._cycles / lanes
        return self.storing(weights * weight_bits) + dsps / board.resources.dsp
