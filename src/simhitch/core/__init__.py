"""What every adapter shares: the boundary checks, the codec, the ledger and `Model`."""
