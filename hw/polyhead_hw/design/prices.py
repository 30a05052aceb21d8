"""What a layer's bit widths cost, roughly, for a search that the planner then checks."""

from polyhead.config import Config
from polyhead_hw.design.layout import Goal

_BRAM18_BITS, _URAM_BITS = 18 << 10, 288 << 10


class Prices:
    """Each is a share of the board."""

    def __init__(self, config: Config) -> None:
        goal = Goal.of(config, None)
        self._board, self._cycles = goal.board, goal.cycles

    def storing(self, bits: int) -> float:
        have = self._board.resources
        return bits / (have.bram18 * _BRAM18_BITS + have.uram * _URAM_BITS)

    def of_layer(self, weights: int, pixels: int, weight_bits: int, input_bits: int) -> float:
        board = self._board
        port = 25 if board.family == "xc7" else 27
        lanes = 1 + (port - weight_bits) // (weight_bits + input_bits - 1)
        dsps = weights * pixels / self._cycles / lanes
        return self.storing(weights * weight_bits) + dsps / board.resources.dsp
