title: What the items' text adds
paper: false
note: Without text, an item has only the vector that it learns from who chose it. Neither row is augmented.
axes:
  variant:
    without text: {augment: none, model.content_encoder: no_text, recipe.item_embedding: true}
    with text: {augment: none}
