_target_: once.encoders.words.WordEncoder
words: ${model.words}
views: ${model.views}
