"""What the edits of text share."""
