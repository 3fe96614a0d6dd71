"""The arithmetic of a model. `reference.Kernels` is the interface, in plain torch; back ends override parts of it."""
