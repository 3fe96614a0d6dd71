"""Jobs on the server, through OpenAI's Files and Batches routes."""
