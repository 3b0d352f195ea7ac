"""Speed and size. Run these on an idle machine."""
