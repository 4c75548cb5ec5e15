"""One thing that is wrong with a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Symptom:
    kind: str
    """Where `check` has a rule for the same cause, that rule's."""
    message: str
    """What was seen, in the user's own numbers."""
    advice: str

    def __str__(self) -> str:
        return f"{self.message}. {self.advice}. [{self.kind}]"
