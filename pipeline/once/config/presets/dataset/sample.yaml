reader: sample
domain: news
