_target_: my_module.Lazy
effort: 0.7
