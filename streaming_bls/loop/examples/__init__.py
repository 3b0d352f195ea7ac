"""The examples that a loop keeps beside its snapshots: the journal, less its bookkeeping."""
