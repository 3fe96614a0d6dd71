"""Work that outlives a process: the batch command, and the server's Files and Batches routes."""
