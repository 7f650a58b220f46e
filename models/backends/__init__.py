"""The back ends that a model is exported through. Each implements `Ops`."""
