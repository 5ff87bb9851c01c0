# The paper's text does not name the four models.
title: "Figure 9: how many items are generated"
axes:
  model:
    naml: {model: naml}
    nrms: {model: nrms}
    dcn: {model: dcn}
    din: {model: din}
  generated:
    "0": {encoder: words, augment: none}
    "1": {encoder: words, augment: cg, augment.generated: 1}
    "2": {encoder: words, augment: cg, augment.generated: 2}
