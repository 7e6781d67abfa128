"""What a step reads: its variables, functions and files, and the values in its shell lines."""
