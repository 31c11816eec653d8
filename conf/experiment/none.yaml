# @package _global_
# No axes but those on the command line.
