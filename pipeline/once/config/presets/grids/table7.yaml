title: "Table 7: the gain for each dollar"
axes:
  model:
    naml: {model: naml}
    lstur: {model: lstur}
    nrms: {model: nrms}
    plmnr: {model: plmnr, encoder: bert-base, tune.layers: 2}
    bst: {model: bst}
    dcn: {model: dcn}
    pnn: {model: pnn}
    din: {model: din}
  method:
    original: {encoder: words, augment: none}
    cs: {encoder: words, augment: cs}
    up: {encoder: words, augment: up}
    cg: {encoder: words, augment: cg}
    up_cg: {encoder: words, augment: up_cg}
