"""From a name to a loaded model: the registry, the hub and the disk cache."""
