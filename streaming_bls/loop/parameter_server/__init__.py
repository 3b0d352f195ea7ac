"""The parameter server: learns the journal, publishes the policy and writes snapshots."""
