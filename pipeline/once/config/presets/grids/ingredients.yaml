title: "What each ingredient of the best recipe adds"
paper: false
note: On a log the best recipe has no prefixes, so the row without them repeats it.
axes:
  variant:
    best: {recipe: best}
    no item ids: {recipe: best, recipe.item_id_lr: null}
    no prefixes: {recipe: best, recipe.prefixes: false}
    no prefixes or in-batch negatives: {recipe: best, recipe.prefixes: false, recipe.in_batch: false}
    no start from similarity: {recipe: best, recipe.temperature: null}
    no standardising: {recipe: best, recipe.standardize: false}
