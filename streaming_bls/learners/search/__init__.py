"""The learners whose policy picks the actions of a transition system."""
