"""How long an origin keeps an idle connection, learned by watching ones that are left alone.

A call that is written just as the upstream closes is lost, and may not be sent again. So a
connection is reused only at an age that this origin has been seen to outlast, less a margin.
"""

UNPROVEN_SECONDS = 0.75  # safe with any origin; the shortest common time-out is 1 s
LONGEST_SECONDS = 59.0  # routers forget quiet connections, whatever the origin allows
_COARSE_TIMER_SECONDS = 1.0  # some servers check their time-outs only once a second


class IdleLimit:
    def __init__(self) -> None:
        self.closes_at: float | None = None  # the idle age at which it last closed one
        self.connect_seconds = 0.0  # about two round trips, with TLS
        self._outlasted = 0.0
        self.safe_seconds = UNPROVEN_SECONDS

    def saw_open(self, idle_seconds: float) -> None:
        if self.closes_at is not None and idle_seconds > self.closes_at + _COARSE_TIMER_SECONDS:
            self.closes_at = None  # that close was a restart, not a time-out
        if self.closes_at is None and idle_seconds > self._outlasted:
            self._outlasted = idle_seconds
            self.safe_seconds = max(self._less_margin(idle_seconds), UNPROVEN_SECONDS)

    def saw_closed(self, idle_seconds: float) -> None:
        self.closes_at, self._outlasted = idle_seconds, 0.0
        self.safe_seconds = self._less_margin(idle_seconds)

    def _less_margin(self, seconds: float) -> float:
        margin = min(_COARSE_TIMER_SECONDS, seconds / 4) + self.connect_seconds
        return min(seconds - margin, LONGEST_SECONDS)
