# For news. The paper's figure also has images, which MIND does not ship. Its text does not name the models.
title: "Figure 7: the input fields"
axes:
  model:
    naml: {model: naml}
    nrms: {model: nrms}
    dcn: {model: dcn}
    din: {model: din}
  method:
    original: {encoder: words, augment: none, dataset.fields: [category, title]}
    more fields: {encoder: words, augment: none, dataset.fields: [category, subcategory, title, abstract]}
    cs: {encoder: words, augment: cs, dataset.fields: [category, title]}
    cs with more fields: {encoder: words, augment: cs, dataset.fields: [category, subcategory, title, abstract]}
