_target_: once.training.shown_items.ShownItems
