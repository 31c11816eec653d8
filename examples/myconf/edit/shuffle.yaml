_target_: my_module.Shuffle
