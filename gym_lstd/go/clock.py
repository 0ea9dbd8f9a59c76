"""A player's clock under Canadian byo-yomi, and how much of it one move may spend."""

from dataclasses import dataclass

_SHARE = 0.9  # of what a move could have
_LAG = 0.05  # seconds that a move may lose on its way to the referee
_FEWEST_MOVES = 15  # always allowed for, since captures refill the board
_INSTANT = 1e-3


@dataclass
class Clock:
    """Main time, and then periods of `period_seconds` for `period_stones` moves each.

    Attributes:
        seconds: what is left of the main time or of this period.
        stones: the moves still to make in this period; 0 during main time.
    """

    seconds: float
    period_seconds: float = 0
    period_stones: int = 0
    stones: int = 0

    def allowance(self, n_empty: int) -> float:
        """The seconds for the next move, on a board with this many empty points."""
        if self.stones:
            seconds = self.seconds / self.stones
        else:
            seconds = self.seconds / max(n_empty / 2, _FEWEST_MOVES)
            seconds += self.period_seconds / self.period_stones if self.period_stones else 0
        return max(_SHARE * seconds - _LAG, seconds / 4, _INSTANT)

    def spend(self, seconds: float) -> None:
        """Count a move, for referees that do not send `time_left`."""
        self.seconds -= seconds
        if not self.stones:
            if self.seconds > 0 or not self.period_stones:
                return
            self.seconds, self.stones = self.seconds + self.period_seconds, self.period_stones
        self.stones -= 1
        if not self.stones:
            self.seconds, self.stones = self.period_seconds, self.period_stones
