mine:
  _target_: my_module.Mine
  threshold: 0.8
