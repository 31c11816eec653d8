"""From pivots to the watermarked share."""
