title: "Table 5: generated items, for new and warm users"
axes:
  model:
    naml: {model: naml}
    nrms: {model: nrms}
  method:
    original: {encoder: words, augment: none}
    cg: {encoder: words, augment: cg}
