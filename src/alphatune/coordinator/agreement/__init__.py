"""One schema for all members, agreed from their profiles alone."""

from alphatune.coordinator.agreement.overview import Overview, describe
from alphatune.coordinator.agreement.whole import Agreement, agree

__all__ = ["Agreement", "Overview", "agree", "describe"]
