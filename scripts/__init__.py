"""Setting up an environment, and checking a release."""
