"""Text generation: one decode loop over a source of next-token logits."""
