_target_: my_module.Swap
