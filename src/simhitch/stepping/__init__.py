"""Running a simulator: the checks at its boundary, the ledger, and the one stepping loop."""
