"""From a command line to typed, validated cells."""
