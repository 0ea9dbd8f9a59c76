"""The ways to an `Answer`: from the policy's own episodes, or from another's log."""
