"""One schema for all members, agreed from their profiles alone."""

from alphatune.coordinator.agreement.overview import describe
from alphatune.coordinator.agreement.whole import Agreement, agree

__all__ = ["Agreement", "agree", "describe"]
