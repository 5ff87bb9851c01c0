# Published test figures under leave-one-out, over the whole catalogue. `once ablate` shows them on a log
# that has just these users and events.
Amazon Beauty:
  users: 22363
  items: 12101
  events: 198502
  published:
    github.com/blondered/transformer_benchmark:
      SASRec, its original loss: {ndcg@10: 0.0318, recall@10: 0.0605}
      TIGER: {ndcg@10: 0.0384, recall@10: 0.0648}
      HSTU: {ndcg@10: 0.0439, recall@10: 0.0788}
      eSASRec: {ndcg@10: 0.0523, recall@10: 0.0928}
      SASRec, softmax loss: {ndcg@10: 0.0531, recall@10: 0.0921}
    github.com/spotify-research/sequential-capacity-probes:
      PCTM: {ndcg@10: 0.0635}
Amazon Sports:
  users: 35598
  items: 18357
  events: 296337
  published:
    github.com/blondered/transformer_benchmark:
      SASRec, its original loss: {ndcg@10: 0.0192, recall@10: 0.0350}
      TIGER: {ndcg@10: 0.0225, recall@10: 0.0400}
      HSTU: {ndcg@10: 0.0243, recall@10: 0.0437}
      SASRec, softmax loss: {ndcg@10: 0.0314, recall@10: 0.0569}
      eSASRec: {ndcg@10: 0.0323, recall@10: 0.0560}
    github.com/spotify-research/sequential-capacity-probes:
      PCTM: {ndcg@10: 0.0368}
      Sequential rules: {ndcg@10: 0.0371}
Amazon Toys:
  users: 19412
  items: 11924
  events: 167597
  published:
    github.com/blondered/transformer_benchmark:
      TIGER: {ndcg@10: 0.0432, recall@10: 0.0712}
      HSTU: {ndcg@10: 0.0450, recall@10: 0.0778}
      eSASRec: {ndcg@10: 0.0538, recall@10: 0.0939}
      SASRec, softmax loss: {ndcg@10: 0.0580, recall@10: 0.0970}
    github.com/spotify-research/sequential-capacity-probes:
      PCTM: {ndcg@10: 0.0738}
MovieLens-1M:
  users: 6040
  items: 3706
  events: 1000209
  published:
    github.com/blondered/transformer_benchmark:
      SASRec, softmax loss: {ndcg@10: 0.1684, recall@10: 0.2929}
      HSTU: {ndcg@10: 0.1719, recall@10: 0.3037}
      eSASRec: {ndcg@10: 0.1772, recall@10: 0.3133}
      FuXi-alpha: {ndcg@10: 0.1813, recall@10: 0.3164}
    github.com/spotify-research/sequential-capacity-probes:
      PCTM: {ndcg@10: 0.1815}
MovieLens-1M, 5-core:
  users: 6040
  items: 3416
  events: 999611
  published:
    github.com/antklen/sasrec-bert4rec-recsys23:
      SASRec, its original loss: {ndcg@10: 0.1341, recall@10: 0.2500}
      BERT4Rec: {ndcg@10: 0.1537, recall@10: 0.2843}
      SASRec, softmax loss: {ndcg@10: 0.1857, recall@10: 0.3159}
