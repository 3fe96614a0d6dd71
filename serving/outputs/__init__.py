"""Files that are written for users: their names, who may read them, and which may be replaced."""
