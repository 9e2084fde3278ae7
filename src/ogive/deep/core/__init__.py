"""The heart of the engine. Read `tensor`, `recording` and `primitives`, in that order."""
