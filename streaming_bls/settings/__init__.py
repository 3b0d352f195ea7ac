"""Every setting, declared once: flags, variables and files are derived from these types."""
