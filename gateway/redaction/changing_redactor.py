"""Redaction for credentials that change while a stream is open."""

from collections.abc import Iterable

from contract.credentials import is_long_enough
from contract.secret import Secret
from gateway.redaction.redactor import Redactor

_KEPT_EARLIER = 8


class ChangingRedactor(Redactor):
    """One for each server, changed in place: a stream that opened under one token may echo the
    next, and a later reply an earlier one."""

    def __init__(self) -> None:
        self._know([], [])

    def use(self, current: list[Secret]) -> None:
        """These are sent from now on."""
        self._know(current, [*self._others, *self._current])

    def learn(self, others: Iterable[Secret]) -> None:
        """These may be sent by another process."""
        self._know(
            self._current, [*self._others, *(s for s in others if is_long_enough(s.reveal()))]
        )

    def _know(self, current: list[Secret], others: list[Secret]) -> None:
        newest_first = [secret for secret in dict.fromkeys(others[::-1]) if secret not in current]
        vars(self).clear()  # the expressions that were compiled for the old set
        self._current: list[Secret] = current
        self._others: list[Secret] = newest_first[:_KEPT_EARLIER][::-1]
        super().__init__([*current, *self._others])
