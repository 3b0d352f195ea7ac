"""The parts of a running loop, as plain classes that actors wrap."""
