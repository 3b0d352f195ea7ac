"""The ingestor: joins feedback to its decision, and writes the journal."""
