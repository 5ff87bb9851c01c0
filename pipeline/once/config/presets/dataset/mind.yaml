reader: mind
domain: news
