"""What passes between an application, the loop and a learner."""
