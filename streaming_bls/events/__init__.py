"""The messages that pass between an application, the loop and a learner."""
