"""The learners that sample whole outputs from a log-linear model: `el`, `pr` and `ce`."""
