# Your own Dataset: dataset._target_=my_module.MyDataset, and +dataset.NAME=VALUE for its arguments.
_target_: ???
