"""How weights score outputs."""
