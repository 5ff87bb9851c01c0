_target_: once.data.sets.sample.Sample
reader: sample
domain: news
