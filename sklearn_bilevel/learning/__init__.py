"""The outer problem: models, their parameters, training pairs and optimisers."""
